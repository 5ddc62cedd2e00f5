"""Stored clusterings. The files in tests/data/records were written by released versions, and are never regenerated."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import recallx

SAVED = Path(__file__).parents[1] / "data" / "records"


@pytest.mark.parametrize("key", ["recall_clusters", "published", "countsplit_clusters", "checked_clusters"])
def test_records_of_format_1_still_open_whole(key):
    adata = ad.read_h5ad(SAVED / "v1" / "python.h5ad")
    stored, result = adata.uns[key], recallx.ClusterResult.from_anndata(adata, key)
    assert (stored["format_version"], result.n_clusters) == (1, 3)
    assert result.labels.equals(adata.obs[key])
    np.testing.assert_equal(result.settings, stored["settings"])
    for name in ("pairs", "markers", "history"):
        pd.testing.assert_frame_equal(getattr(result, name)[stored[name].columns], stored[name])
    for name in ("genes", "W", "gene_evidence", "knockoff_evidence"):
        np.testing.assert_array_equal(getattr(result, name), stored[name])


def test_a_newer_record_is_refused():
    adata = ad.read_h5ad(SAVED / "v1" / "python.h5ad")
    adata.uns["recall_clusters"]["format_version"] = 99
    with pytest.raises(recallx.InputError, match="Upgrade recallx"):
        recallx.ClusterResult.from_anndata(adata)


def test_a_record_of_format_1_gains_a_flat_tree_and_a_report(tmp_path):
    adata = ad.read_h5ad(SAVED / "v1" / "python.h5ad")
    result = recallx.ClusterResult.from_anndata(adata)
    assert list(result.tree["node"]) == ["all", "0", "1", "2"]
    assert list(result.clusters["n_cells"]) == list(adata.obs["recall_clusters"].value_counts())
    assert list(recallx.cut_clusters(adata)) == list(result.fine_labels) == list(adata.obs["recall_clusters"])
    with pytest.warns(recallx.RecallxWarning, match="does not show the cells"):
        recallx.write_report(adata, tmp_path / "report.html")
    assert "clustered with recallx 0.2.0" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def _clustered():
    adata = recallx.simulate_counts(900, 600, groups=[3, 2, 1], programmes=1, programme_sd=0.7, log_fold=1.5, batches=2)
    return adata, recallx.find_clusters(adata, batch_key=["batch"], n_top_genes=500, verbose=False)


@pytest.fixture
def clustered(_clustered):
    return _clustered[0].copy(), _clustered[1]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_saved_record_opens_whole(clustered, tmp_path, suffix):
    adata, result = clustered
    getattr(adata, f"write_{suffix}")(path := tmp_path / f"cells.{suffix}")
    stored = recallx.ClusterResult.from_anndata(path)
    assert stored.settings["n_top_genes"] == 500
    for name, part in vars(result).items():
        if isinstance(part, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(stored, name), part, check_dtype=False, check_index_type=False)
        else:
            np.testing.assert_equal(
                *(own.tolist() if isinstance(own, pd.Series) else own for own in (getattr(stored, name), part))
            )


def test_a_record_follows_renamed_clusters_and_subsets(clustered):
    adata, result = clustered
    adata.obs["recall_clusters"] = adata.obs["recall_clusters"].cat.rename_categories({"0": "T", "1": "0"})
    for own in (adata, adata[adata.obs["recall_clusters"] != "2"][::2].copy()):
        stored = recallx.ClusterResult.from_anndata(own)
        assert stored.clusters.loc["T", "markers"] == result.clusters.loc["0", "markers"]
        assert list(stored.pairs["cluster_1"]) == list(result.pairs["cluster_1"].replace({"0": "T", "1": "0"}))
        assert list(recallx.cut_clusters(own)) == list(own.obs["recall_clusters"])
    fine = adata.obs["recall_clusters_fine"]
    adata.obs["recall_clusters_fine"] = fine.cat.rename_categories({"0.1": "naive"})
    assert recallx.ClusterResult.from_anndata(adata).clusters.loc["naive", "type"] == "T"


@pytest.mark.filterwarnings("ignore:Observation names")
def test_a_record_that_no_longer_fits_says_why(clustered):
    adata, _ = clustered
    for merged, reason in ((None, "Merging objects drops records"), ("first", "more cells than were clustered")):
        with pytest.raises(recallx.InputError, match=reason):
            recallx.ClusterResult.from_anndata(ad.concat([adata, adata], uns_merge=merged))
    adata.obs["recall_clusters"] = adata.obs["recall_clusters"].astype(str).replace({"0": "T", "1": "T"})
    with pytest.raises(recallx.InputError, match='joined or divided to make "T"'):
        recallx.ClusterResult.from_anndata(adata)
