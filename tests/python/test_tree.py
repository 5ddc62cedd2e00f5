"""Types and states, the tree over them, and its cuts."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import recallx
from recallx import simulate_counts
from recallx.clustering.tree import ancestors, leaves_of
from recallx.nulls.model import NULL_METHODS


@pytest.fixture(scope="module")
def _with_states():
    adata = simulate_counts(1500, 1000, groups=[3, 2, 1], programmes=1, programme_sd=0.7, log_fold=1.5)
    return adata, recallx.find_clusters(adata, verbose=False)


@pytest.fixture
def tissue(_with_states):
    return _with_states[0].copy(), _with_states[1]


def test_the_tree_holds_every_type_and_state(tissue):
    adata, result = tissue
    tree, fine = result.tree.set_index("node"), adata.obs["recall_clusters_fine"]
    assert list(result.labels.value_counts().index) == ["0", "1", "2"]
    assert adjusted_rand_score(adata.obs["truth"], result.labels) > 0.97
    assert set(leaves_of(result.tree)) == set(fine) > {"0.1", "0.2"}
    assert (fine.str.split(".").str[0] == result.labels.astype(str)).all()
    assert list(tree["parent"] == "") == [True] + [False] * (len(tree) - 1)
    paths = ancestors(result.tree)
    for node, size in tree["n_cells"].items():
        assert fine.isin([leaf for leaf in set(fine) if node in paths[leaf]]).sum() == size
    assert (tree["n_markers"][1:] > 0).all()
    assert set(tree.query("level == 'type'")["verdict"]) == {"distinct"}
    assert set(tree.query("level == 'state'")["verdict"]) == {"gradient"}


def test_every_name_in_a_result_can_be_found(tissue):
    adata, result = tissue
    known = {*adata.obs["recall_clusters"], *adata.obs["recall_clusters_fine"]}
    assert set(result.clusters.index) == known
    assert {*result.pairs["cluster_1"], *result.pairs["cluster_2"], *result.clusters["nearest"]} <= known


def test_cuts_are_nested_from_one_cluster_to_the_states(tissue):
    adata, result = tissue
    cuts = [recallx.cut_clusters(adata, count) for count in range(1, result.fine_labels.nunique() + 1)]
    assert [cut.nunique() for cut in cuts] == list(range(1, len(cuts) + 1))
    for coarse, finer in itertools.pairwise(cuts):
        assert (coarse.groupby(finer, observed=True).nunique() == 1).all()
    assert list(cuts[2]) == list(result.labels) == list(recallx.cut_clusters(adata))
    assert list(cuts[-1]) == list(result.fine_labels)
    expected = np.where(result.labels == "0", result.fine_labels, result.labels)
    assert list(recallx.cut_clusters(adata, split=0)) == list(adata.obs["recall_clusters_cut"]) == list(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 99}, "only .* passed the tests"),
        ({"n_clusters": 0}, "whole number"),
        ({"split": "9"}, "not among the choices"),
        ({"split": "0.1"}, "no split passed"),
        ({"key_added": "recall_clusters_fine"}, "record needs"),
        ({"key_added": "truth"}, "would replace"),
    ],
)
def test_impossible_cuts_are_refused(tissue, options, message):
    with pytest.raises(recallx.InputError, match=message):
        recallx.cut_clusters(tissue[0], **options)


@pytest.mark.parametrize("null_method", NULL_METHODS)
@pytest.mark.parametrize("nuisance", [{"depth_sd": 0}, {"depth_sd": 0.7}, {"batches": 2, "batch_sd": 0.4}], ids=str)
def test_noise_depth_and_batch_make_no_states(nuisance, null_method):
    adata = simulate_counts(800, 1000, groups=2, **nuisance)
    result = recallx.find_clusters(adata, null_method=null_method, batch_key="batch", verbose=False)
    assert list(result.fine_labels.cat.categories) == ["0", "1"]


def test_confidence_is_low_between_types():
    adata = simulate_counts(900, 1000, groups=2, depth_sd=0)
    counts, truth = adata.X.toarray().astype(int), adata.obs["truth"].cat.codes.to_numpy()
    mixed, rng = np.flatnonzero(truth == 0)[:8], np.random.default_rng(0)
    counts[mixed] = rng.binomial(counts[mixed] + counts[truth == 1][:8], 0.5)
    adata.X = counts
    confidence = recallx.find_clusters(adata, verbose=False).confidence.to_numpy()
    assert ((confidence >= 0) & (confidence <= 1)).all()
    assert np.median(confidence) > 0.99
    assert np.median(confidence[mixed]) < np.quantile(np.delete(confidence, mixed), 0.05)


def test_the_table_describes_each_cluster():
    adata = simulate_counts(600, 1000, groups=3, batches=2)
    adata.var_names = [f"MT-{name}" if at < 30 else name for at, name in enumerate(adata.var_names)]
    result = recallx.find_clusters(adata, batch_key="batch", verbose=False)
    counts = adata.to_df()
    for name, row in result.clusters.iterrows():
        own = adata.obs["recall_clusters"] == name
        depth, shares = counts[own].sum(axis=1), adata.obs["batch"][own].value_counts(normalize=True)
        assert (row["n_cells"], row["depth"], row["flag"], row["verdict"]) == (
            own.sum(),
            depth.median(),
            "",
            "distinct",
        )
        assert row["mitochondrial"] == pytest.approx((counts[own].iloc[:, :30].sum(axis=1) / depth).median())
        assert row["n_batches"] == pytest.approx(1 / (shares**2).sum())
        group = adata.obs["truth"][own].cat.codes.mode()[0]
        folds = adata[:, row["markers"].split(", ")].varm["log_fold"]
        assert (folds[:, group] > np.delete(folds, group, 1).mean(1)).all()


def test_stability_is_higher_for_types_than_for_a_cut_gradient(tissue):
    adata, _ = tissue
    stability = recallx.cluster_stability(adata, n_runs=2, verbose=False).groupby("level")["stability"]
    assert stability.min()["type"] > 0.95 > stability.mean()["state"] > 0.4
    assert recallx.ClusterResult.from_anndata(adata).clusters["stability"].notna().all()


def test_printing_takes_at_most_a_screen():
    result = recallx.find_clusters(simulate_counts(2400, 1000, groups=40, log_fold=2), verbose=False)
    assert result.n_clusters > 30
    assert len(repr(result)) < 800


def test_labels_do_not_depend_on_the_processor():
    """NumPy picks its sorts and logarithms by processor, and BLAS its products."""
    code = (
        "import recallx; a = recallx.simulate_counts(900, 600, groups=3, programmes=1, batches=2, depth=300);"
        "r = recallx.find_clusters(a, batch_key='batch', verbose=False); print(*r.fine_labels)"
    )
    old = {"NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR", "OPENBLAS_CORETYPE": "Nehalem"}
    runs = [subprocess.check_output([sys.executable, "-c", code], env=os.environ | own) for own in ({}, old)]
    assert runs[0] == runs[1]
