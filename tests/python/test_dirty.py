"""Droplets, shallow cells, doublets, panels, and samples that hold one type."""

import itertools

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import recallx
from recallx import simulate_counts


def cluster(adata, **options):
    return recallx.find_clusters(adata, verbose=False, **options)


def with_cells(adata, counts):
    return ad.AnnData(sp.vstack([adata.X, sp.csr_matrix(counts)], format="csr"), var=adata.var[[]])


def of_group(adata, name):
    return adata[adata.obs["truth"] == name].X.toarray().astype(int)


@pytest.mark.parametrize("strategy", ["merge", "resolution"])
def test_droplets_change_nothing_and_get_no_label(adata, strategy):
    rng, soup = np.random.default_rng(0), np.asarray(adata.X.sum(0), float).ravel()
    raw = with_cells(adata, rng.multinomial(rng.geometric(0.05, 4500), soup / soup.sum()))
    with pytest.warns(recallx.RecallxWarning, match=r"Leaving out 4,\d+ cells with at most"):
        beside = cluster(raw, strategy=strategy)
    assert adjusted_rand_score(beside.fine_labels[: adata.n_obs], cluster(adata, strategy=strategy).fine_labels) == 1
    assert beside.labels[adata.n_obs :].isna().mean() > 0.99
    assert beside.warnings[0].startswith("Leaving out")


def test_shallow_cells_are_placed_and_are_less_sure():
    adata = simulate_counts(900, 1000, groups=3, depth=4000, depth_sd=0.1, log_fold=1.2)
    counts = adata.X.toarray().astype(int)
    counts[:40] = np.random.default_rng(0).binomial(counts[:40], 0.06)
    adata.X = counts
    result = cluster(adata)
    assert result.n_clusters == 3
    assert adjusted_rand_score(adata.obs["truth"][:40], result.labels[:40].cat.codes) > 0.8
    assert result.confidence[:40].mean() < result.confidence[40:].mean()


@pytest.mark.parametrize("seed", range(3))
def test_shallow_cells_of_one_population_are_not_taken_for_droplets(seed):
    adata = simulate_counts(800, 1000, groups=1, depth=4000, depth_sd=0.2, seed=seed)
    counts = adata.X.toarray().astype(int)
    counts[:10] = np.random.default_rng(seed).binomial(counts[:10], 0.06)
    adata.X = counts
    assert set(cluster(adata).labels) == {"0"}


@pytest.mark.parametrize(("kept", "flag"), [(1, "doublets"), (0.5, "between")])
def test_mixtures_of_two_types_are_flagged(kept, flag):
    cells = simulate_counts(1600, 1000, groups=3, depth=4000, depth_sd=0.15, log_fold=1.5, marker_share=0.15)
    adata, spare = cells[:1200], cells[1200:]
    mixed = np.random.default_rng(0).binomial(of_group(spare, "group1")[:60] + of_group(spare, "group2")[:60], kept)
    result = cluster(with_cells(adata, mixed))
    flagged = result.fine_labels.map(result.clusters["flag"]).astype(str)
    assert (flagged[adata.n_obs :] == flag).mean() > 0.9
    assert (flagged[: adata.n_obs] == "").mean() > 0.99


def test_damaged_cells_are_flagged():
    adata = simulate_counts(900, 1000, groups=2)
    adata.var_names = [f"mt-{name}" if at < 13 else name for at, name in enumerate(adata.var_names)]
    rng = np.random.default_rng(0)
    damaged = rng.binomial(of_group(adata, "group1")[:60], 0.4)
    damaged[:, :13] += rng.poisson(40, (60, 13))
    assert list(cluster(with_cells(adata, damaged)).clusters.query("level == 'type'")["flag"]) == [
        "",
        "",
        "low_quality",
    ]


@pytest.mark.parametrize("genes", [30, 120, 500])
def test_panels(genes):
    rng, truth = np.random.default_rng(genes), np.arange(1200) % 5
    means = np.tile(rng.lognormal(0, 0.5, genes), (5, 1))
    for kind in range(5):
        means[kind, 3 * kind : 3 * kind + 3] *= 15
    adata = ad.AnnData(rng.negative_binomial(4, 4 / (4 + 3 * means[truth] * rng.lognormal(0, 0.3, (1200, 1)))))
    assert adjusted_rand_score(truth, cluster(adata).labels) > 0.95


def test_several_batch_columns_make_no_clusters():
    adata = simulate_counts(1200, 1000, groups=2, batches=4, batch_sd=0.5)
    adata.obs["day"], adata.obs["lane"] = np.divmod(adata.obs["batch"].cat.codes, 2)
    assert cluster(adata, batch_key="day").n_clusters > 2
    result = cluster(adata, batch_key=["day", "lane"])
    assert adjusted_rand_score(adata.obs["truth"], result.fine_labels) > 0.97


def test_a_covariate_makes_no_states():
    adata, rng = simulate_counts(1000, 1000, groups=2), np.random.default_rng(0)
    adata.obs["stress"] = rng.uniform(size=adata.n_obs)
    counts = adata.X.toarray()
    counts[:, :60] += rng.poisson(
        4 * adata.obs["stress"].to_numpy()[:, None] * counts.sum(1, keepdims=True) / 2000, (1000, 60)
    )
    adata.X = counts
    assert cluster(adata).fine_labels.nunique() > 2
    assert cluster(adata, covariates="stress").fine_labels.nunique() == 2
    with pytest.raises(recallx.InputError, match="not numeric"):
        cluster(adata, covariates="truth")


@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_sample_with_markers_of_its_own_stays_apart(seed):
    adata = simulate_counts(1200, 1000, groups=4, log_fold=2.5, marker_share=0.04, depth=4000, seed=seed)
    adata.obs["sample"] = np.where(adata.obs["truth"] == "group1", "sorted", "whole")
    with pytest.warns(recallx.RecallxWarning, match="by batch or by biology"):
        result = cluster(adata, batch_key="sample")
    assert adjusted_rand_score(adata.obs["truth"], result.labels) > 0.97
    home = result.labels[adata.obs["sample"] == "sorted"].mode()[0]
    assert result.clusters.loc[home, "verdict"] == "confounded"


def test_a_sorted_sample_of_a_shared_type_is_merged_and_named():
    adata = simulate_counts(2000, 1000, groups=4, batches=2, batch_sd=0.2)
    adata = adata[(adata.obs["batch"] == "batch1") | (adata.obs["truth"] == "group1")].copy()
    with pytest.warns(recallx.RecallxWarning, match='Batch "batch2" lies almost wholly in cluster "0"'):
        assert adjusted_rand_score(adata.obs["truth"], cluster(adata, batch_key="batch").labels) > 0.97


def test_touching_types_do_not_snowball():
    """A chain of five types, each joined to the next by a thin bridge of cells."""
    adata, rng = simulate_counts(2000, 1000, groups=5, depth_sd=0.1), np.random.default_rng(0)
    groups, share = [of_group(adata, f"group{at + 1}")[:40] for at in range(5)], rng.uniform(size=(40, 1))
    bridges = [rng.binomial(a, share) + rng.binomial(b, 1 - share) for a, b in itertools.pairwise(groups)]
    labels = cluster(with_cells(adata, np.vstack(bridges))).labels[: adata.n_obs]
    assert adjusted_rand_score(adata.obs["truth"], labels) > 0.95


def test_types_stay_apart_in_a_subset():
    adata = simulate_counts(2000, 1000, groups=5, log_fold=0.7, programmes=1)
    subset = adata[adata.obs["truth"].isin(["group1", "group2"])].copy()
    for own in (adata, subset):
        labels = cluster(own, null_method="NB-copula").labels
        assert (pd.crosstab(own.obs["truth"], labels).idxmax(axis=1).value_counts() == 1).all()
