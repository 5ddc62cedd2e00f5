"""Dask gives what one process gives."""

import os
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from matplotlib.figure import Figure

import recallx
from recallx.cli import main
from recallx.expansion.training.cohort import Source


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    adata, folder = recallx.simulate_t_cells(3000, 800), tmp_path_factory.mktemp("dask")
    adata.write_h5ad(folder / "cells.h5ad")
    adata.write_zarr(folder / "cells.zarr")
    return adata, folder


def lazy(cells, name="cells.zarr"):
    return ad.experimental.read_lazy(cells[1] / name)


def results(data):
    model = recallx.train_expansion(data, verbose=False)
    return (
        recallx.find_clusters(data, batch_key="study", verbose=False).W,
        recallx.predict_expansion(data, verbose=False)["expansion_probability"].to_numpy(),
        recallx.predict_expansion(data, model, verbose=False)["expansion_probability"].to_numpy(),
    )


@pytest.fixture(scope="module")
def expected(cells):
    return results(cells[0].copy())


@pytest.mark.filterwarnings("ignore:.*lie in different batches")
@pytest.mark.parametrize("name", ["cells.zarr", "cells.h5ad"])
def test_lazy_files_on_a_cluster(client, cells, expected, name):
    for found, wanted in zip(results(lazy(cells, name)), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_the_workers_sum_the_training_statistics(client, cells):
    with Source(lazy(cells), "expansion", None, None, None).opened() as cohort:
        here, some = os.getpid(), np.arange(0, 1000, 3)
        found = cohort.total(lambda counts, _: np.array([os.getpid() == here, counts.values.sum()]), some)
    assert found.tolist() == [0, cells[0].X[cohort.cells[some]].sum()]


def test_tuning_spreads_over_the_workers(client, cells, tmp_path):
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    options = {"n_trials": 4, "storage": tmp_path / "trials.log", "client": client, "verbose": False}
    model = recallx.tune_expansion(cells[1] / "cells.h5ad", **options)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) - sum(before.values()) == 2
    assert (len(model.trials), model.history["merit"].max()) == (4, model.trials["merit"].max())


def test_a_worker_that_dies_changes_nothing(client, cells, tmp_path):
    def die_once(block, block_id=None):
        if block_id and block_id[0] == 1 and not (mark := tmp_path / f"died-{task}").exists():
            mark.touch()
            os._exit(1)
        return block

    for task, job in enumerate([recallx.find_clusters, recallx.predict_expansion]):
        adata = cells[0].copy()
        adata.X = lazy(cells).X.map_blocks(die_once, meta=adata.X[:0, :0])
        job(adata, verbose=False)
        job(plain := cells[0].copy(), verbose=False)
        pd.testing.assert_frame_equal(adata.obs, plain.obs, check_exact=True)
        assert (tmp_path / f"died-{task}").exists()
    client.wait_for_workers(1)


def test_a_bad_value_is_named_from_a_worker(client, cells):
    import dask.array

    counts = cells[0].X.toarray().astype(float)
    counts[2500, 3] = np.nan
    adata = ad.AnnData(dask.array.from_array(counts, (700, 300)), cells[0].obs, cells[0].var)
    with pytest.raises(recallx.InputError, match=f'cell "{adata.obs_names[2500]}"'):
        recallx.find_clusters(adata, verbose=False)


def test_the_command_line_takes_a_scheduler(client, cells, tmp_path, monkeypatch):
    line = f"predict {cells[1] / 'cells.h5ad'} -o {tmp_path / 'out.csv'} --scheduler {client.scheduler.address}"
    monkeypatch.setattr(sys, "argv", ["recallx", *line.split()])
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with pytest.raises(SystemExit, match="0"):
        main()
    assert client.run(lambda dask_worker: dask_worker.state.executed_count) != before
    expected = recallx.predict_expansion(cells[0].copy(), verbose=False)["expansion_probability"]
    np.testing.assert_allclose(pd.read_csv(Path(tmp_path / "out.csv"))["expansion_probability"], expected, rtol=1e-6)


def test_results_are_stored_in_a_lazy_object_and_can_be_plotted(cells):
    adata = lazy(cells)
    table, result = recallx.predict_expansion(adata, verbose=False), recallx.find_clusters(adata, verbose=False)
    pd.testing.assert_frame_equal(adata.obs[list(table)].to_memory(), table, check_names=False)
    assert recallx.summarize_expansion(adata, "recall_clusters")["scored"].sum() == table.attrs["scored"]
    tiles = [len(recallx.pl.verdicts(source, ax=Figure().add_subplot()).patches) for source in (adata, result)]
    assert tiles[0] == tiles[1] > 0


def test_a_stored_clustering_is_read_from_a_lazy_object(adata, tmp_path):
    result = recallx.find_clusters(adata, verbose=False)
    adata.write_zarr(tmp_path / "cells.zarr")
    stored = ad.experimental.read_lazy(tmp_path / "cells.zarr")
    assert list(recallx.cut_clusters(stored, 2)) == list(recallx.cut_clusters(adata, 2))
    np.testing.assert_array_equal(recallx.ClusterResult.from_anndata(stored).W, result.W)
