"""R, Python and the command line are one product."""

import itertools
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import recallx
from recallx.nulls.model import NULL_METHODS

ROOT = Path(__file__).parents[2]
CASES = list(itertools.product(["resolution", "merge"], NULL_METHODS))


def r_labels(source):
    calls = (f'run("{strategy}", "{null}", {cores})' for cores in (1, 2) for strategy, null in CASES)
    return f"""
        o <- {source}
        run <- function(strategy, null, cores) {{
          found <- FindClustersRecall(o, strategy = strategy, null_method = null, cores = cores, verbose = FALSE)
          paste(found$recall_clusters, collapse = ",")
        }}
        labels <- c({", ".join(calls)})"""


def python_labels(adata):
    return [
        ",".join(recallx.find_clusters(adata, strategy=strategy, null_method=null, n_jobs=n_jobs, verbose=False).labels)
        for n_jobs in (1, 2)
        for strategy, null in CASES
    ]


def test_labels_are_identical_from_python_rpy2_and_rscript(r, rscript):
    # Weak groups, so that any difference in the arithmetic would move some cell.
    expected = python_labels(recallx.simulate_counts(700, 1500, groups=4, log_fold=0.7, programmes=2))
    code = r_labels("SimulateCounts(700, 1500, groups = 4, log_fold = 0.7, programmes = 2)")
    assert expected[: len(CASES)] == expected[len(CASES) :]
    assert list(r(code + "; labels")) == expected
    assert rscript(code + "; writeLines(labels)").split() == expected


def test_labels_are_identical_on_real_cells(rscript, shared):
    path = shared / "data" / "pbmc.h5ad"
    assert rscript(r_labels(f'AnnDataToSeurat("{path}")') + "; writeLines(labels)").split() == python_labels(path)


@pytest.fixture(scope="module")
def three_ways(rscript, tmp_path_factory):
    """One study of types with states, as Python, R and the command line leave it. Its query has a type of its own."""
    folder = tmp_path_factory.mktemp("three_ways")
    cells = recallx.simulate_counts(2100, 1000, [4, 2, 1, 1], programmes=1, programme_sd=0.7, log_fold=1.5, batches=2)
    later = np.random.default_rng(0).random(cells.n_obs) < 0.3
    adata, query = cells[~later & (cells.obs["truth"] != "group4")].copy(), cells[later].copy()
    adata.write_h5ad(folder / "cells.h5ad")
    query.write_h5ad(folder / "query.h5ad")
    for line in [
        "cluster cells.h5ad --batch-key batch --seed 2 -o cli.h5ad",
        "cut cli.h5ad --split 0 -o cli.h5ad --force",
        "markers cli.h5ad recall_clusters_fine -o cli_markers.csv",
        "reference cli.h5ad -o cli.safetensors",
        "map query.h5ad cli.safetensors -o cli_query.csv",
    ]:
        subprocess.run([sys.executable, "-m", "recallx", *line.split()], cwd=folder, check=True)
    rscript(f"""
        setwd("{folder}"); pdf(NULL)
        own <- FindClustersRecall(AnnDataToSeurat("cells.h5ad"), batch = "batch", seed = 2)
        SeuratToAnnData(CutClusters(own, split = "0"))$write_h5ad("r.h5ad")
        write.csv(FindAllMarkersRecall(own, "recall_clusters_fine"), "r_markers.csv")
        write.csv(MapCells(AnnDataToSeurat("query.h5ad"), own)[[]], "r_query.csv")
        theirs <- AnnDataToSeurat("cli.h5ad")
        stopifnot(identical(SeuratObject::Idents(theirs), SeuratObject::Idents(own)))
        for (plot in c(PlotTree, PlotVerdicts, PlotMarkers)) {{
          stopifnot(all.equal(print(plot(theirs))$data, plot(own)$data))
        }}""")
    recallx.find_clusters(adata, batch_key="batch", seed=2, verbose=False)
    recallx.cut_clusters(adata, split="0")
    recallx.map_cells(query, adata, verbose=False)
    return folder, adata, query


@pytest.mark.parametrize("side", ["r", "cli"])
def test_types_states_confidence_cuts_and_trees_agree(three_ways, side):
    folder, adata, _ = three_ways
    found = ad.read_h5ad(folder / f"{side}.h5ad")
    assert adata.obs["recall_clusters"].nunique() < adata.obs["recall_clusters_cut"].nunique()
    for ending in ("", "_fine", "_confidence", "_cut"):
        assert list(found.obs[f"recall_clusters{ending}"]) == list(adata.obs[f"recall_clusters{ending}"])
    results = [recallx.ClusterResult.from_anndata(source) for source in (found, adata)]
    for name in ("clusters", "tree", "pairs", "markers"):
        tables = (getattr(own, name).rename_axis(None) for own in results)
        pd.testing.assert_frame_equal(*tables, check_dtype=False)
    trees = [recallx.pl.tree(source, ax=Figure().add_subplot()) for source in (found, adata)]
    assert [text.get_text() for text in trees[0].texts] == [text.get_text() for text in trees[1].texts] != []


@pytest.mark.parametrize(("side", "cluster", "gene"), [("r", "cluster", "gene"), ("cli", "group", "names")])
def test_all_markers_agree(three_ways, side, cluster, gene):
    folder, adata, _ = three_ways
    expected = recallx.find_all_markers(adata, "recall_clusters_fine", key_added=None, verbose=False)
    found = pd.read_csv(folder / f"{side}_markers.csv", dtype={cluster: str})
    assert (list(found[cluster]), list(found[gene])) == (list(expected["group"]), list(expected["names"]))
    assert expected["reference"].nunique() > 1
    np.testing.assert_allclose(found["W"], expected["W"], rtol=1e-6)


@pytest.mark.parametrize("side", ["r", "cli"])
def test_mapping_agrees(three_ways, side):
    folder, _, query = three_ways
    found = pd.read_csv(folder / f"{side}_query.csv", dtype=str)
    assert "new" in set(query.obs["mapped_clusters"])
    for name in ("mapped_clusters", "mapped_clusters_fine"):
        assert list(found[name]) == list(query.obs[name])
    name = "mapped_clusters_confidence"
    np.testing.assert_allclose(found[name].astype(float), query.obs[name], rtol=1e-6)


def test_versions_and_requirements_agree(r):
    assert r('as.character(packageVersion("recallx"))')[0] == recallx.__version__
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == recallx.__version__
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert list(r("recallx:::python_requirements")) == project["dependencies"]


def test_ctrl_c_stops_a_long_run_and_r_goes_on():
    code = """
        library(recallx)
        o <- SimulateCounts(3000, 300, groups = 1)
        tryCatch(
          FindClustersRecall(o, 50, 0.01, strategy = "resolution"),
          interrupt = function(condition) cat("interrupted\\n")
        )
        cat(estimate_zi_poisson(c(0, 1))$lambda.hat)"""
    with subprocess.Popen(
        ["Rscript", "-e", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while "Resolution" not in (line := process.stderr.readline()):
            assert line
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("interrupted\n0.5")
