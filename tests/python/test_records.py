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
