"""Verdicts on clusters that the user brings."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import recallx


def check(adata, groupby="given", **options):
    return recallx.check_clusters(adata, groupby, verbose=False, **options)


def test_only_the_weak_clusters_merge(adata):
    halves = np.where(adata.obs["truth"] == "group2", np.resize(["a", "b"], adata.n_obs), "")
    adata.obs["given"] = (adata.obs["truth"].astype(str) + halves).where(np.arange(adata.n_obs) > 0)
    result = check(adata)
    assert sorted(result.labels.cat.categories) == ["group1", "group2a+group2b", "group3"]
    assert result.labels.isna().sum() == 1
    [merged] = result.pairs.query("verdict == 'noise'").itertuples()
    assert {merged.cluster_1, merged.cluster_2} == {"group2a", "group2b"}


@pytest.mark.parametrize("seed", range(3))
def test_clusters_that_were_called_distinct_are_never_joined(seed):
    """Two types, and between them a cluster that shades into both."""
    adata, rng = (
        recallx.simulate_counts(1500, 1000, groups=2, depth_sd=0.1, log_fold=0.6, seed=seed),
        np.random.default_rng(seed),
    )
    counts, truth = adata.X.toarray().astype(int), adata.obs["truth"].astype(str).to_numpy(object)
    first, second = (np.flatnonzero(truth == name)[:400] for name in ("group1", "group2"))
    for own, other in ((first, second), (second, first)):
        share = rng.uniform(size=(400, 1))
        counts[own] = rng.binomial(adata.X[own].toarray().astype(int), share) + rng.binomial(
            adata.X[other].toarray().astype(int), 1 - share
        )
        truth[own] = "between"
    adata.X, adata.obs["given"] = counts, truth
    result = check(adata)
    assert result.n_clusters < 3
    home = result.labels.groupby(adata.obs["given"]).first()
    for pair in result.pairs.query("verdict == 'distinct'").itertuples():
        assert home[pair.cluster_1.split("+")[0]] != home[pair.cluster_2.split("+")[0]]


def test_a_group_too_small_to_test_is_left_as_it_is(adata):
    adata.obs["given"] = adata.obs["truth"].astype(str).where(np.arange(adata.n_obs) >= 3, "few")
    with pytest.warns(recallx.RecallxWarning, match='"few": too few cells to test'):
        result = check(adata)
    assert list(result.labels) == list(adata.obs["given"])
    assert result.clusters.loc["few", "verdict"] == "untested"


def test_a_cluster_that_hides_distinct_groups_is_reported(adata):
    adata.obs["given"] = np.where(adata.obs["truth"] == "group3", "alone", "lumped")
    with pytest.warns(recallx.RecallxWarning, match='"lumped": each hides distinct groups'):
        result = check(adata)
    assert list(result.labels) == list(adata.obs["given"])
    assert list(result.fine_labels.cat.categories) == ["lumped.1", "lumped.2", "alone"]
    assert adjusted_rand_score(adata.obs["truth"], result.fine_labels) > 0.97


def test_names_like_those_of_branches_stay_the_clusters_own(adata):
    adata.obs["given"] = adata.obs["truth"].cat.rename_categories(["all", "a", "b"])
    tree = check(adata).tree
    assert tree["node"].is_unique
    assert set(tree.query("level == 'type'")["node"]) == {"all", "a", "b"}
