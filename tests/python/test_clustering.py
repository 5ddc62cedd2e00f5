"""Quick, seeded versions of the accuracy checks in docs/performance.md."""

from dataclasses import replace
from functools import partial

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import recallx
from recallx import simulate_counts
from recallx.clustering import inputs
from recallx.clustering.refine import without_strays
from recallx.clustering.settings import Settings
from recallx.clustering.strategies.countsplit import split_counts
from recallx.clustering.strategies.resolution import lower_resolution, pair_tests
from recallx.data.sources import find_counts
from recallx.evidence.gap import measure_gap
from recallx.evidence.pair import Pair
from recallx.knockoffs.filter import knockoff_filter
from recallx.nulls.model import NULL_METHODS
from recallx.preprocess.normalize import log_normalize
from recallx.preprocess.variable_genes import select_genes


def cluster(adata, **options):
    return recallx.find_clusters(adata, verbose=False, **options)


def assert_finds_truth(adata, least=0.97, **options):
    result = cluster(adata, **options)
    assert result.n_clusters == adata.obs["truth"].nunique()
    assert adjusted_rand_score(adata.obs["truth"], result.labels) >= least
    return result


@pytest.mark.parametrize("null_method", NULL_METHODS)
@pytest.mark.parametrize("strategy", ["merge", "resolution"])
def test_every_null_finds_one_group_and_five(strategy, null_method):
    assert_finds_truth(simulate_counts(600, groups=1, depth_sd=0), strategy=strategy, null_method=null_method)
    assert_finds_truth(simulate_counts(1000, groups=5), 0.95, strategy=strategy, null_method=null_method)


@pytest.mark.parametrize("algorithm", ["leiden", "kmeans"])
@pytest.mark.parametrize("strategy", ["merge", "resolution"])
def test_other_algorithms(strategy, algorithm):
    assert_finds_truth(simulate_counts(450, depth_sd=0), strategy=strategy, algorithm=algorithm, num_clusters_start=8)


def test_published_procedure_reports_its_rounds(adata):
    result = cluster(adata, strategy="resolution", resolution_start=4, reduction_percentage=0.3)
    history = result.history
    np.testing.assert_allclose(history["resolution"], 4 * 0.7 ** np.arange(len(history)))
    assert list(history["n_failed"] > 0) == [True] * (len(history) - 1) + [False]
    assert result.resolution == history["resolution"].iloc[-1]
    assert list((result.pairs[["threshold"]].to_numpy() <= result.W + 1e-4).sum(1)) == list(result.pairs["n_markers"])


@pytest.mark.parametrize("null", ["ZIP", "NB-copula"])
def test_published_procedure_with_batches(null):
    adata = simulate_counts(900, 1500, groups=3, batches=2, batch_sd=0.4, depth_sd=0)
    assert cluster(adata, strategy="resolution").n_clusters == 6
    assert cluster(adata, strategy="resolution", null_method=null, batch_key="batch").n_clusters == 3


def test_published_procedure_ends_when_failing_clusters_share_no_edge():
    data = select_genes(find_counts(simulate_counts(200, 300, groups=2, log_fold=2, marker_share=0.3)), 300)
    expression, settings = log_normalize(data.by_gene(), data.library), Settings("ZIP", 0.05, 0)
    never = partial(knockoff_filter, q=0.05, selecting=False)
    outcome = lower_resolution(
        data, expression, np.ones((200, 1)), pair_tests(expression, never), settings, np.random.default_rng(0)
    )
    assert list(outcome.history["n_clusters"].iloc[-2:]) == [2, 1]
    assert outcome.history["resolution"].duplicated().iloc[-1]


def test_markers_of_a_pair_are_true_and_signed(adata):
    result = cluster(adata)
    truth_of = adata.obs.groupby("recall_clusters", observed=True)["truth"].first().cat.codes
    markers, shifts = result.markers, adata.varm["log_fold"][adata.var_names.get_indexer(result.markers["gene"])]
    lower_in = markers["cluster_1"].where(markers["higher_in"] != markers["cluster_1"], markers["cluster_2"])
    rows = np.arange(len(markers))
    assert (shifts[rows, truth_of[markers["higher_in"]]] > shifts[rows, truth_of[lower_in]]).mean() > 0.9


@pytest.mark.parametrize("null_method", ["ZIP", "NB-copula"])
@pytest.mark.parametrize(
    "population",
    [
        {"depth_sd": 0.8},
        {"programmes": 2, "programme_sd": 0.6},
        {"programmes": 1, "programme_skew": 0.7},
        {"cells": 150, "programmes": 2, "depth": 10000},
    ],
    ids=str,
)
def test_one_population_stays_whole(population, null_method):
    adata = simulate_counts(**{"cells": 1000, "groups": 1, **population})
    assert_finds_truth(adata, null_method=null_method)


@pytest.mark.parametrize(
    "groups",
    [
        {"groups": [60, 35, 2.5, 2.5], "cells": 1200},
        {"groups": 10, "cells": 1500, "programmes": 3},
        {"groups": 3, "cells": 75, "depth": 10000},
        {"groups": 3, "cells": 300, "depth": 300000},
    ],
    ids=str,
)
def test_groups_are_not_lost(groups):
    assert_finds_truth(simulate_counts(**groups))


def test_ten_strong_markers_are_enough():
    adata = simulate_counts(600, groups=2, marker_share=0)
    counts, rng = adata.X.toarray(), np.random.default_rng(1)
    markers = np.argsort(-counts.sum(0))[100:110]
    counts[np.ix_(adata.obs["truth"] == "group1", markers)] += rng.poisson(
        30, ((adata.obs["truth"] == "group1").sum(), 10)
    )
    adata.X = counts
    assert_finds_truth(adata)


def test_two_sequencing_depths_are_not_two_clusters():
    adata = simulate_counts(1000, groups=2, depth=8000, depth_sd=0.15)
    counts = adata.X.toarray()
    counts[::2] = np.random.default_rng(99).binomial(counts[::2], 0.12)
    adata.X = counts
    assert_finds_truth(adata)


def test_one_abundant_transcript_is_not_a_cluster_of_every_gene():
    adata = simulate_counts(800, groups=1, depth=8000)
    counts = adata.X.toarray()
    counts[:200, 0] = counts[:200].sum(1)
    adata.X, adata.var["highly_variable"] = counts, np.arange(adata.n_vars) > 0
    assert_finds_truth(adata)


def test_cells_beyond_the_sample_are_placed(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_LEARNT_FROM", 400)
    monkeypatch.setattr(inputs, "_CHUNK_CELLS", 600)
    assert assert_finds_truth(simulate_counts(2000, groups=[10, 5, 5, 1])).confidence.notna().all()


@pytest.mark.parametrize("batches", [2, 30])
def test_batches_do_not_become_clusters(batches):
    adata = simulate_counts(900, groups=3, batches=batches, batch_sd=0.5)
    adata.obs["batch"] = adata.obs["batch"].astype(str).where(np.arange(900) > 0, "a batch of one cell")
    assert not assert_finds_truth(adata, batch_key="batch").pairs["confounded"].any()


@pytest.mark.filterwarnings("ignore:.*lie in different batches")
def test_types_that_one_batch_has_alone_are_kept():
    adata = simulate_counts(1600, groups=4, batches=2)
    absent = (adata.obs["truth"].astype(str) + adata.obs["batch"].astype(str)).isin(["group1batch1", "group2batch2"])
    adata = adata[~absent].copy()
    assert_finds_truth(adata, batch_key="batch")


def test_a_type_that_is_its_own_batch_is_flagged():
    adata = simulate_counts(500, groups=2)
    with pytest.warns(recallx.RecallxWarning, match='"group.", "group." were all merged into cluster "0"'):
        cluster(adata, batch_key="truth")
    with pytest.warns(recallx.RecallxWarning, match="by batch or by biology"):
        assert recallx.check_clusters(adata, "truth", batch_key="truth", verbose=False).pairs["confounded"].all()


def test_an_embedding_proposes_and_the_counts_decide():
    adata, rng = simulate_counts(600, groups=2, batches=2, batch_sd=0.6), np.random.default_rng(5)
    invented = rng.integers(2, size=600)
    adata.obsm["mine"] = 20.0 * np.column_stack([adata.obs["truth"].cat.codes, invented]) + rng.normal(size=(600, 2))
    assert cluster(adata).n_clusters == 4
    assert_finds_truth(adata, use_rep="mine")


def test_gradients_are_named_and_can_be_kept():
    adata = simulate_counts(1000, groups=1, programmes=1, programme_sd=0.8)
    merged, kept = cluster(adata), cluster(adata, keep_gradients=True)
    assert merged.n_clusters == 1 < kept.n_clusters
    assert "gradient" in set(merged.pairs["verdict"])
    assert set(kept.pairs.query("final")["verdict"]) == {"gradient"}


@pytest.mark.parametrize("seed", range(4))
def test_copula_of_a_pair_carries_the_correlation_within_its_sides_and_not_between(seed):
    adata, rng = (
        simulate_counts(1000, 500, groups=2, programmes=1, programme_sd=0.8, depth_sd=0, seed=seed),
        np.random.default_rng(seed),
    )
    data = select_genes(find_counts(adata), 500)
    pair = Pair.of(data, *(np.flatnonzero(adata.obs["truth"] == group) for group in ("group1", "group2")), 1000, rng)
    real = pair.counts.toarray()
    expressed = np.log1p(real).mean(0) > 0.5

    def correlations(counts):
        return stats.spearmanr(counts[:, expressed]).statistic[np.triu_indices(expressed.sum(), 1)]

    within, pooled = (correlations(real[pair.side]) + correlations(real[~pair.side])) / 2, correlations(real)
    programme, between = abs(within) > 0.3, (abs(within) < 0.05) & (abs(pooled) > 0.3)
    for null_method in ("NB-copula", "ZIP-copula", "NB"):
        null = pair.null_model(null_method)
        knockoffs = correlations(np.vstack([null.draw(rng).toarray() for _ in range(10)]))
        assert abs((knockoffs[between] / pooled[between]).mean()) < 0.05
        carried = (knockoffs[programme] / within[programme]).mean()
        if null_method == "NB":
            assert abs(carried) < 0.05
        else:  # the factors are shrunk for noise, so most of the correlation is carried, in its pattern
            assert 2 / 3 < carried < 1.1
            assert np.corrcoef(knockoffs[programme], within[programme])[0, 1] > 0.9


@pytest.mark.parametrize("shape", ["normal", "uniform", "exponential", "lognormal"])
def test_no_cut_of_one_population_has_a_gap(shape):
    rng = np.random.default_rng(6)
    for cells in (100, 2000):
        x = getattr(rng, shape)(size=cells)
        for share in (0.5, 0.8, 0.95):
            assert not measure_gap(np.column_stack([x, rng.normal(size=cells)]), x > np.quantile(x, share)).is_open


@pytest.mark.parametrize("null_method", ["NB", "Poisson"])
def test_count_splitting(null_method):
    for groups in (1, 4):
        adata = simulate_counts(800, groups=groups, depth_sd=0)
        if null_method == "Poisson":
            means = adata.to_df().groupby(adata.obs["truth"], observed=True).transform("mean")
            adata.X = sp.csr_matrix(np.random.default_rng(7).poisson(means))
        split = partial(recallx.find_clusters_countsplit, adata, null_method=null_method, verbose=False)
        # At q = 0.05, one split of the counts in twenty may find a difference within one group.
        assert sum(split(seed=seed).n_clusters == groups for seed in range(12)) >= 10


def test_count_splitting_does_not_split_by_depth():
    adata = simulate_counts(1000, groups=1, depth_sd=0.8)
    assert (
        sum(recallx.find_clusters_countsplit(adata, seed=seed, verbose=False).n_clusters == 1 for seed in range(6)) >= 5
    )


@pytest.mark.parametrize(
    ("name", "least"),
    [("cellline_293t", 1), ("control_ercc", 1), ("rnamix_celseq2", 0.72), ("pollen", 0.81), ("pbmc", 0.65)],
)
def test_real_cells(shared, name, least):
    adata = ad.read_h5ad(shared / "data" / f"{name}.h5ad")
    assert adjusted_rand_score(adata.obs["truth"], cluster(adata).labels) >= least


def test_stimulated_and_control_cells_mix(shared):
    adata = ad.read_h5ad(shared / "data" / "kang_ifnb.h5ad")
    assert cluster(adata, batch_key="condition").n_clusters >= 6
    stimulated = (adata.obs["condition"] == "stim").groupby(adata.obs["recall_clusters"], observed=True)
    assert stimulated.mean()[stimulated.size() >= 50].between(0.2, 0.8).all()


def test_b_cells_whose_genes_share_their_means(shared):
    adata = ad.read_h5ad(shared / "data" / "pbmc_sorted.h5ad")
    assert cluster(adata[adata.obs["truth"] == "CD19+ B"][:200].copy()).n_clusters == 1


@pytest.mark.parametrize("size", [0.4, 6, np.inf])
@pytest.mark.parametrize("count", [1, 3, 12, 13, 200])
def test_a_count_is_split_as_a_beta_binomial(count, size):
    counts = sp.csc_array(np.full((20_000, 2), count, np.float32))
    first, second = split_counts(counts, np.full(2, size), np.random.default_rng(0))
    assert (first + second != counts).nnz == 0
    assert first.data.all()
    expected = stats.binom(count, 0.5) if size == np.inf else stats.betabinom(count, size / 2, size / 2)
    found = np.bincount(first.toarray().astype(int).ravel(), minlength=count + 1).cumsum() / 40_000
    assert abs(found - expected.cdf(np.arange(count + 1))).max() < 0.01


@pytest.mark.parametrize("strays", [12, 150])
def test_a_cluster_of_strays_is_disbanded_and_a_rare_type_is_not(strays):
    adata = simulate_counts(2000, groups=[*[1] * 12, 0.08])
    truth = adata.obs["truth"].cat.codes.to_numpy(int)
    labels = truth.copy()
    labels[np.flatnonzero(truth < 12)[:strays]] = 13
    mended = without_strays(labels, select_genes(find_counts(adata), 2000))
    assert adjusted_rand_score(truth, mended) == 1


def test_cells_are_not_taken_for_strays_because_of_their_batch():
    """Six batches, each with a type of its own and a few cells of a common one. Batches differ more than types."""
    adata = simulate_counts(6000, 1000, groups=7, batches=6, batch_sd=0.8, log_fold=0.8)
    truth, batch = (adata.obs[name].cat.codes.to_numpy(int) for name in ("truth", "batch"))
    kept = (truth == batch) | (truth == 6)
    data = replace(select_genes(find_counts(adata[kept]), 1000), batch=batch[kept])
    assert adjusted_rand_score(truth[kept], without_strays(truth[kept], data)) == 1


def test_more_types_than_the_usual_components_get_more():
    result = assert_finds_truth(simulate_counts(3000, 1000, groups=45, log_fold=2))
    assert len(result.settings["dims"]) >= 44
