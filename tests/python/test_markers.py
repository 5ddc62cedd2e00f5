import itertools

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import recallx
from recallx.clustering.proposal import embed_all
from recallx.data.sources import find_counts
from recallx.preprocess.communities import Louvain
from recallx.preprocess.variable_genes import select_genes


def markers(adata, *labels, **options):
    return recallx.find_markers(adata, *labels, verbose=False, **options)


@pytest.mark.parametrize("null_method", ["ZIP", "NB-copula"])
def test_false_discoveries_and_power_between_true_groups(null_method):
    adata, false, found = recallx.simulate_counts(1500, groups=5, depth=4000), [], []
    for a, b in itertools.combinations(range(5), 2):
        table = markers(adata, "truth", f"group{a + 1}", f"group{b + 1}", null_method=null_method, all_genes=True)
        shift = (adata.varm["log_fold"][:, a] - adata.varm["log_fold"][:, b])[adata.var_names.get_indexer(table.index)]
        false.append((shift[table["selected"]] == 0).mean())
        found.append(table["selected"][shift != 0].mean())
        assert np.corrcoef(shift[shift != 0], table["log2_fold_change"][shift != 0])[0, 1] > 0.9
    assert np.mean(false) <= 0.05
    assert np.mean(found) >= 0.8


@pytest.mark.parametrize("depth_sd", [0, 0.7])
def test_clusters_cut_from_noise_have_no_markers(depth_sd):
    adata, rng = recallx.simulate_counts(1000, groups=1, depth_sd=depth_sd), np.random.default_rng(0)
    adata.obs["louvain"] = Louvain(embed_all(select_genes(find_counts(adata), 2000), None, rng).graph, rng)(0.8)
    tables = [
        markers(adata, "louvain", *pair, all_genes=True) for pair in [(0, 1), (1, 2), (2, 3), (0, "rest"), ([1, 2],)]
    ]
    assert not any(table["selected"].any() for table in tables)
    assert any((table["p_adjusted"] < 0.05).any() for table in tables)
    assert recallx.check_clusters(adata, "louvain", verbose=False).n_clusters == 1


def test_labels_from_outside_need_no_redrawing():
    adata = recallx.simulate_counts(2000, groups=2, marker_share=0.02, log_fold=0.25)
    table = markers(adata, "truth", "group1", redraw=False)
    assert len(table) >= 10
    assert adata[:, table.index].varm["log_fold"].any(1).mean() > 0.85


def test_unknown_and_overlapping_labels_are_refused(adata):
    with pytest.raises(recallx.InputError, match=r'`group` is "T".*"group1"'):
        markers(adata, "truth", "T")
    with pytest.raises(recallx.InputError, match="must be different cells"):
        markers(adata, "truth", "group1", ["group1", "group2"])


def test_the_table_matches_a_dense_analysis_of_the_whole_libraries(adata):
    table = recallx.find_markers(adata, "truth", "group1", "group2", n_top_genes=300, all_genes=True, verbose=False)
    counts = adata.to_df()
    scaled = counts.div(counts.sum(axis=1), axis=0)[table.index] * 10_000
    first, second = (scaled[adata.obs["truth"] == name] for name in ("group1", "group2"))
    np.testing.assert_allclose(table["p_value"], mannwhitneyu(first, second).pvalue, rtol=1e-4)
    np.testing.assert_allclose(table["pct_group"], (first > 0).mean(), rtol=1e-6)
    changes = np.log2((first.sum() + 1) / len(first)) - np.log2((second.sum() + 1) / len(second))
    np.testing.assert_allclose(table["log2_fold_change"], changes, atol=1e-4)
