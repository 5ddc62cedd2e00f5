import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from recallx.knockoffs.filter import knockoff_filter, threshold
from recallx.knockoffs.rank_sum import all_pairs, evidence, rank_sum_z
from recallx.preprocess.ranks import rank_genes

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(
    arrays(np.float32, (24, 5), elements=st.sampled_from([0, 0, 0.5, 1, 1.25, 7])),
    st.integers(2, 6),
    st.integers(0, 99),
)
def test_rank_sums_match_scipy(values, clusters, seed):
    labels = np.random.default_rng(seed).permutation(np.arange(24) % clusters)
    pairs = all_pairs(clusters)
    for (a, b), z in zip(pairs, rank_sum_z(rank_genes(sp.csc_array(values)), labels, pairs), strict=True):
        first, second = values[labels == a].astype(float), values[labels == b].astype(float)
        with np.errstate(all="ignore"):
            reference = stats.mannwhitneyu(first, second, method="asymptotic")
        assert_allclose(10 ** -evidence(z), np.nan_to_num(reference.pvalue, nan=1), rtol=1e-9)
        assert (z * (reference.statistic - len(first) * len(second) / 2) >= 0).all()


def test_evidence_is_finite_where_p_underflows():
    labels = np.arange(10000) % 2
    z = rank_sum_z(rank_genes(sp.csc_array(labels[:, None].astype(np.float32))), labels, all_pairs(2))
    assert evidence(z).item() == pytest.approx(-(stats.norm.logsf(np.sqrt(9999)) + np.log(2)) / np.log(10), rel=1e-6)


@seeded
@given(st.lists(st.integers(-4, 12), max_size=60), st.sampled_from([0.05, 0.1, 0.3]), st.integers(1, 3))
def test_threshold_is_the_smallest_that_meets_its_definition(values, q, copies):
    w = np.array(values, float)
    passing = [
        t for t in np.abs(w) if t > 0 and (w >= t).any() and (1 + (w <= -t).sum()) / copies / (w >= t).sum() <= q
    ]
    assert threshold(w, q, copies) == min(passing, default=np.inf)


@pytest.mark.parametrize(("copies", "floor"), [(1, 20), (3, 7)])
def test_the_fewest_genes_that_can_be_selected(copies, floor):
    def selected(strong):
        return knockoff_filter(np.where(np.arange(100 * (copies + 1)) < strong, 9.0, 0), 0.05, copies).n_markers

    assert (selected(floor - 1), selected(floor)) == (0, floor)


@pytest.mark.parametrize("copies", [1, 3])
def test_filter_holds_its_false_discovery_rate_on_exchangeable_scores(copies):
    rng, shares = np.random.default_rng(0), []
    for _ in range(400):
        test = knockoff_filter(rng.normal(4.0 * (np.arange(500 * (copies + 1)) < 50)), 0.1, copies)
        shares.append((test.w >= test.threshold)[50:].sum() / max(test.n_markers, 1))
    assert 0.06 < np.mean(shares) <= 0.1
