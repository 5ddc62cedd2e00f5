import importlib
import random

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import recallx
from recallx import InputError, RecallxWarning
from recallx.data.sources import find_counts
from recallx.preprocess.variable_genes import select_genes


def cluster(adata, **options):
    return recallx.find_clusters(adata, verbose=False, **options)


@pytest.fixture(scope="module")
def expected(three_groups):
    return cluster(three_groups.copy())


def test_the_chosen_genes_keep_their_counts_and_each_cell_its_whole_library():
    adata = recallx.simulate_counts(1200, 600)
    data = select_genes(find_counts(adata), 200)
    np.testing.assert_array_equal(data.counts.toarray(), adata[:, data.genes].X.toarray())
    np.testing.assert_array_equal(data.library, adata.X.toarray().sum(1))


def untidy(matrix):
    """Unsorted indices, explicit zeros and counts stored in two parts."""
    halves = [matrix.copy(), matrix.copy()]
    halves[0].data //= 2
    halves[1].data -= halves[0].data
    wide = sp.hstack(halves, format="csr")
    return sp.csr_matrix((wide.data, wide.indices % matrix.shape[1], wide.indptr), matrix.shape)


@pytest.mark.parametrize(
    "store",
    [
        sp.csc_matrix,
        sp.csr_array,
        untidy,
        lambda x: x.toarray(),
        lambda x: x.astype(float),
        lambda x: x.astype(np.uint16),
    ],
)
def test_storage_does_not_matter_and_is_not_changed(adata, expected, store):
    adata.X = store(adata.X)
    before = adata.X.data.copy() if sp.issparse(adata.X) else None
    np.testing.assert_array_equal(cluster(adata).W, expected.W)
    assert before is None or np.array_equal(adata.X.data, before)


@pytest.mark.parametrize("place", ['The layer "counts"', "`.raw`"])
def test_raw_counts_are_found_behind_normalised_values(adata, expected, place, capsys):
    if place == "`.raw`":
        adata.raw = adata.copy()
    else:
        adata.layers["counts"] = adata.X.copy()
    adata.X = adata.X.log1p()
    np.testing.assert_array_equal(recallx.find_clusters(adata).W, expected.W)
    assert f"{place} does, and is used" in capsys.readouterr().err


def test_variable_genes_of_a_subset_are_looked_up_in_raw(adata):
    adata.raw = adata.copy()
    adata = adata[:, 100:700].copy()
    adata.X, adata.var["highly_variable"] = adata.X.log1p(), np.arange(600) < 500
    assert list(cluster(adata).genes) == list(adata.var_names[:500])


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "missing"), (np.inf, "infinite"), (-1, "negative"), (0.5, "not a whole")]
)
def test_a_bad_value_is_named_and_nothing_is_written(adata, value, cause):
    adata.X = adata.X.toarray().astype(float)
    adata.X[400, 7] = value
    before = adata.copy()
    with pytest.raises(InputError, match=f'cell "cell401" and gene "gene8".*{cause}'):
        cluster(adata)
    np.testing.assert_array_equal(adata.X, before.X)
    assert adata.obs.equals(before.obs)
    assert not adata.uns


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "Louvain"}, 'Did you mean "louvain"'),
        ({"null_method": "nb"}, 'Did you mean "NB"'),
        ({"reduction_percentage": 0}, "`reduction_percentage` is 0"),
        ({"reduction_percentage": 20}, "below 1"),
        ({"resolution_start": np.nan}, "`resolution_start`"),
        ({"dims": 900}, "`dims` reaches 900"),
        ({"dims": [0, 1]}, "`dims` is 0"),
        ({"q": 1}, "`q`"),
        ({"seed": 1.5}, "`seed`"),
        ({"n_jobs": 0}, "`n_jobs`"),
        ({"layer": "spliced"}, "`layer`"),
        ({"batch_key": "donor"}, '`batch_key` is "donor"'),
        ({"use_rep": "X_pca"}, "`use_rep`"),
        ({"key_added": "a/b"}, "`key_added`"),
        ({"strategy": "resolution", "keep_gradients": True}, "has no `keep_gradients`"),
        ({"strategy": "resolution", "n_top_genes": 15}, "cannot select fewer than 20"),
    ],
)
def test_bad_arguments(adata, options, words):
    with pytest.raises(InputError, match=words):
        cluster(adata, **options)
    assert not adata.uns


def test_missing_batches_too_few_cells_and_other_objects_are_refused(adata):
    adata.obs["batch"] = adata.obs["batch"].where(np.arange(adata.n_obs) > 2)
    with pytest.raises(InputError, match="missing for 3 cells"):
        cluster(adata, batch_key="batch")
    with pytest.raises(InputError, match=r"has 5 cells\. Give at least 20"):
        cluster(adata[:5].copy())
    with pytest.raises(InputError, match="Give an AnnData"):
        cluster(adata.X)
    with pytest.raises(InputError, match="0 cells with any counts"):
        cluster(ad.AnnData(np.zeros((30, 30))))


@pytest.mark.parametrize("null_method", ["ZIP", "NB-copula"])
@pytest.mark.parametrize("strategy", ["merge", "resolution"])
def test_awkward_but_sound_data(adata, strategy, null_method):
    options = {"strategy": strategy, "null_method": null_method}
    counts = adata.X.toarray()
    counts[:, 0], counts[:, 1], counts[:, 2] = 0, counts[:, 1] > 0, 5
    names = pd.DataFrame({"highly_variable": True}, [f"knockoff{number}" for number in range(adata.n_vars)])
    result = cluster(ad.AnnData(counts, var=names), **options)
    assert result.n_clusters == 3
    assert np.isfinite(result.W).all()
    for cells in (20, 45):
        assert cluster(adata[adata.obs["truth"] == "group1"][:cells].copy(), **options).n_clusters == 1
    assert cluster(adata[:60].copy(), resolution_start=30, **options).n_clusters <= 3


def test_identical_cells_are_one_cluster_or_have_no_variable_genes(adata):
    same = ad.AnnData(np.tile(adata.X[0].toarray(), (50, 1)))
    with pytest.raises(InputError, match="0 variable genes"):
        cluster(same)
    same.var["highly_variable"] = True
    assert cluster(same, null_method="NB-copula").n_clusters == 1


def test_empty_cells_get_no_label_and_change_nothing(adata, expected):
    padded = ad.AnnData(sp.vstack([sp.csr_matrix((2, adata.n_vars)), adata.X], format="csr"), var=adata.var)
    with pytest.warns(RecallxWarning, match="2 cells with no counts"):
        labels = cluster(padded).labels
    assert labels[:2].isna().all()
    assert list(labels[2:]) == list(expected.labels)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_names(adata, expected):
    adata.obs_names, adata.var_names = ["cell"] * adata.n_obs, ["gene", "gene", *adata.var_names[2:]]
    with pytest.warns(RecallxWarning, match="share a name"):
        result = cluster(adata)
    assert list(adata.obs["recall_clusters"]) == list(expected.labels)
    assert list(result.genes[:2]) == ["gene", "gene-1"]


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("strategy", ["merge", "resolution"])
def test_record_survives_a_file(tmp_path, strategy, groups):
    adata = recallx.simulate_counts(300, 1000, groups, depth_sd=0)
    result = cluster(adata, strategy=strategy, dims=[1, 2, 4])
    adata.write_h5ad(tmp_path / "saved.h5ad")
    restored = recallx.ClusterResult.from_anndata(ad.read_h5ad(tmp_path / "saved.h5ad"))
    assert restored.settings["strategy"] == strategy
    for part in ("pairs", "markers", "history"):
        pd.testing.assert_frame_equal(getattr(restored, part), getattr(result, part), check_dtype=False)
    np.testing.assert_array_equal(restored.W, result.W)


def test_global_random_state_is_left_alone(adata):
    def states():
        return random.getstate(), np.random.get_state()[1].tobytes()  # noqa: NPY002

    importlib.import_module("sklearn.cluster")  # which draws a number as it loads
    before = states()
    for algorithm in ("louvain", "leiden", "kmeans"):
        cluster(adata, algorithm=algorithm)
    assert states() == before


@pytest.mark.parametrize("direction", [1, -1])
def test_blocks_stack_whole_however_their_sizes_change(direction):
    depth = np.repeat([0, 0.01, 0.1, 5], 600)[::direction, None]
    matrix = sp.csr_array(np.random.default_rng(0).poisson(depth, (2400, 50)))
    assert (find_counts(ad.AnnData(matrix)).in_memory() != matrix).nnz == 0
