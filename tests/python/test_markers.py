import itertools

import anndata as ad
import numpy as np
import pytest
import scanpy
import statsmodels.api as sm
from matplotlib import pyplot
from scipy.stats import mannwhitneyu

import recallx
from recallx.clustering.views import whole_view
from recallx.data.sources import find_counts
from recallx.evidence.pseudobulk import fit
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
    adata.obs["louvain"] = Louvain(whole_view(select_genes(find_counts(adata), 2000), np.arange(10)).graph, rng)(0.8)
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


def test_markers_describe_the_labels_as_given_and_need_not_be_variable():
    adata = recallx.simulate_counts(1500, 1000, groups=5, programmes=1)
    adata.var["highly_variable"] = np.arange(adata.n_vars) < 100
    tables = [markers(adata, "truth", "group1", seed=seed) for seed in range(3)]
    for table in tables:
        assert (table["p_value"] <= 0.05).all()
        assert (~adata.var.loc[table.index, "highly_variable"]).mean() > 0.7
        assert list(table["z"] > 0) == sorted(table["z"] > 0, reverse=True)
        assert len(table.index[:50].intersection(tables[0].index[:50])) >= 45


def test_depth_and_batch_make_no_markers():
    adata, rng = recallx.simulate_counts(2000, 1000, groups=2, batches=2, batch_sd=0.5), np.random.default_rng(0)
    first = adata.obs["truth"] == "group1"
    adata = adata[rng.random(2000) < np.where(first == (adata.obs["batch"] == "batch1"), 1, 0.35)].copy()
    adata.X = rng.binomial(adata.X.toarray().astype(int), np.where(adata.obs["truth"] == "group1", 0.3, 1)[:, None])
    table = markers(adata, "truth", "group1", batch_key="batch", all_genes=True)
    null = ~adata[:, table.index].varm["log_fold"].any(1)
    assert (table["p_value"][null] < 0.001).mean() > 0.5
    assert null[table["selected"]].mean() < 0.1 < 0.6 < table["selected"][~null].mean()


def test_all_markers_agree_with_one_at_a_time_and_are_filtered(adata):
    table = recallx.find_all_markers(adata, "truth", min_pct=0, min_log2_fold_change=0, verbose=False)
    one, own = markers(adata, "truth", "group2"), table.query("group == 'group2'").set_index("names")
    np.testing.assert_allclose(own["pvals"], one.loc[own.index, "p_value"])
    assert len(own) >= 0.98 * len(one)
    strict = recallx.find_all_markers(
        adata, "truth", only_positive=True, min_pct=0.5, min_log2_fold_change=1, verbose=False
    )
    expected = table[(table["logfoldchanges"] >= 1) & (table[["pct_nz_group", "pct_nz_reference"]].max(axis=1) >= 0.5)]
    assert list(strict["names"]) == list(expected["names"])
    assert len(strict) > 10


def test_a_state_is_set_against_its_siblings():
    adata = recallx.simulate_counts(1200, 1000, groups=3)
    adata.obs["kind"] = np.where(adata.obs["truth"] == "group3", "B", "T")
    adata.obs["kind_fine"] = adata.obs["truth"]
    table = recallx.find_all_markers(adata, "kind_fine", verbose=False)
    assert table.groupby("group")["reference"].first().tolist() == ["rest of T", "rest of T", "rest"]
    folds = adata[:, table.query("group == 'group1'")["names"]].varm["log_fold"]
    assert (folds[:, 0] != folds[:, 1]).mean() > 0.9
    with pytest.raises(recallx.InputError, match="lies in several clusters"):
        recallx.find_all_markers(adata, "kind", within="truth", verbose=False)


def test_scanpy_plots_the_ranking_of_a_saved_file(adata, tmp_path):
    pyplot.switch_backend("Agg")
    top = recallx.find_all_markers(adata, "truth", verbose=False).groupby("group").head(3)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    options = {"key": "recall_markers", "n_genes": 3}
    plot = scanpy.pl.rank_genes_groups_dotplot(adata, dendrogram=False, return_fig=True, **options)
    assert list(plot.var_names) == list(top["names"])
    scanpy.pl.rank_genes_groups(adata, show=False, **options)
    scanpy.pl.rank_genes_groups_heatmap(adata, dendrogram=False, show=False, **options)
    pyplot.close("all")


def donors(seed, paired, fold=1.0):
    """Five donors a side, of very unequal size, who differ by chance. The first 40 genes change by `fold`."""
    rng = np.random.default_rng(seed)
    sample = np.repeat(np.arange(10), rng.integers(15, 150, 10))
    treated, donor = sample % 2 == 1, sample // 2 if paired else sample
    means = (
        rng.lognormal(-0.5, 1.2, 400)
        * rng.lognormal(0, 0.4, (10, 400))[donor]
        * rng.lognormal(0, 0.15, (10, 400))[sample]
    )
    means[np.ix_(treated, np.arange(40))] *= fold
    adata = ad.AnnData(rng.negative_binomial(3, 3 / (3 + means * rng.lognormal(0, 0.3, (len(sample), 1)))))
    adata.obs["condition"], adata.obs["donor"] = np.where(treated, "treated", "control"), donor
    return adata


@pytest.mark.parametrize("paired", [False, True])
def test_donors_as_replicates_hold_the_error_rate(paired):
    tables = [
        markers(donors(seed, paired), "condition", "treated", sample_key="donor", all_genes=True) for seed in range(40)
    ]
    assert all(table.attrs["paired"] == paired for table in tables)
    assert 0.03 < np.mean([(table["p_value"] < 0.05).mean() for table in tables]) < 0.065
    assert sum(table["selected"].any() for table in tables) <= 6
    assert len(markers(donors(0, paired), "condition", "treated", redraw=False)) > 20  # cells as replicates
    changed = markers(donors(0, paired, 4), "condition", "treated", sample_key="donor")
    assert (changed.index.astype(int) < 40).sum() >= 30
    assert (changed.index.astype(int) >= 40).mean() < 0.15
    assert changed["log2_fold_change"].median() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("paired", [False, True])
def test_the_pooled_fit_is_weighted_least_squares(paired):
    rng, side = np.random.default_rng(0), np.arange(8) < 4
    values, variances = rng.normal(size=(8, 1)), rng.uniform(0.2, 2, (8, 1))
    design = np.column_stack([side, np.tile(np.eye(4), (2, 1)) if paired else np.ones(8)])
    expected = sm.WLS(values, design, 1 / variances[:, 0]).fit()
    change, squares, unit, freedom = fit(values, variances, side, paired)
    np.testing.assert_allclose(
        [*change, *np.sqrt(squares * unit), freedom], [expected.params[0], expected.bse[0], expected.df_resid]
    )


def test_one_donor_a_side_is_refused():
    adata = donors(0, paired=False)
    with pytest.raises(recallx.InputError, match="at least 2 a side"):
        markers(adata[adata.obs["donor"] < 3].copy(), "condition", "treated", sample_key="donor")


@pytest.mark.parametrize("seed", range(3))
def test_a_type_with_only_a_few_strong_markers_has_them(seed):
    cells = recallx.simulate_t_cells(2000, 500, 5, other_cells=0.2, seed=seed)
    assert "FOXP3" in markers(cells, "imputed_labels", "Treg").index[:5]
