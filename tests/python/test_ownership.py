from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from recallx import InputError
from recallx.data.ownership import check_writable, write_columns
from recallx.io.matrices import opened


@pytest.fixture
def written(adata):
    write_columns(adata, {"types": pd.Categorical(np.arange(adata.n_obs) % 3).astype(str), "score": adata.X.sum(1).A1})
    return adata


def test_a_column_of_the_users_is_refused_with_the_remedy(written):
    with pytest.raises(InputError, match=r'the column "truth", .* Rename or remove it, or choose another `key_added`'):
        check_writable(written, ["types", "truth", "new"], "key_added")


def test_an_entry_of_uns_is_kept_too(adata):
    adata.uns["pca"] = {"variance": [1.0]}
    with pytest.raises(InputError, match='the record "pca"'):
        check_writable(adata, ["pca"], "key_added")


def test_our_columns_stay_ours_through_a_subset_and_a_file_until_they_are_edited(written, tmp_path):
    written[written.obs["types"] != "1"].copy().write_h5ad(tmp_path / "some.h5ad")
    some = ad.read_h5ad(tmp_path / "some.h5ad")
    check_writable(some, ["types", "score"])
    some.obs["types"] = some.obs["types"].cat.rename_categories({"0": "B cells"})
    with pytest.raises(InputError, match='"types"'):
        check_writable(some, ["types", "score"])


def test_columns_beside_records_of_version_1_are_ours():
    old = ad.read_h5ad(Path(__file__).parents[1] / "data" / "records" / "v1" / "python.h5ad")
    old.obs["expansion_probability"], old.uns["expansion_prediction"] = 0.5, {"format_version": 1}
    check_writable(old, ["recall_clusters", "expansion_probability"], "key_added")
    del old.uns["recall_clusters"]
    with pytest.raises(InputError, match='the column "recall_clusters"'):
        check_writable(old, ["recall_clusters", "expansion_probability"], "key_added")


def test_a_file_that_is_only_read_has_nothing_to_lose(adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    with opened(path) as cells:
        check_writable(cells, ["truth"], "key_added")
        write_columns(cells, {"truth": np.zeros(adata.n_obs)})
    assert ad.read_h5ad(path).obs.equals(adata.obs)
