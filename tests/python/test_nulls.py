import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.discrete.discrete_model import NegativeBinomial

import recallx
from recallx.nulls.design import Design
from recallx.nulls.marginals import Marginals, fit_marginals
from recallx.nulls.sampling import draw


def nb_log_likelihood(x, size, mu):
    if np.isinf(size):
        return stats.poisson.logpmf(x, mu).sum()
    return stats.nbinom.logpmf(x, size, size / (size + mu)).sum()


@pytest.mark.parametrize(("lam", "pi"), [(0.8, 0.3), (4, 0.9), (300, 0.1)])
def test_zip_fit_matches_statsmodels_and_the_lambert_formula(lam, pi):
    rng = np.random.default_rng(0)
    x = rng.poisson(lam, 3000) * (rng.random(3000) > pi)
    fit = recallx.estimate_zi_poisson(x)
    start = [special.logit(pi), np.log(lam)]
    reference = ZeroInflatedPoisson(x, np.ones(3000)).fit(start, disp=False, gtol=1e-7).params
    assert_allclose(fit, [np.exp(reference[1]), special.expit(reference[0])], rtol=1e-4)
    g = x[x > 0].mean()
    assert_allclose(fit.lambda_hat, special.lambertw(-g * np.exp(-g)).real + g, rtol=1e-9)


@pytest.mark.parametrize("x", [[0, 1, 1, 0, 0], [2, 3, 2, 4], [0, 0], [1, 1, 2, 1, 0]])
def test_zip_fit_stays_on_the_boundary(x):
    assert_allclose(recallx.estimate_zi_poisson(x), [np.mean(x), 0])


@pytest.mark.parametrize(("size", "mu"), [(0.02, 0.5), (2, 0.3), (1, 60), (50, 20), (0.3, 20000)])
def test_nb_fit_matches_statsmodels(size, mu):
    x = np.random.default_rng(1).negative_binomial(size, size / (size + mu), 3000)
    fit = recallx.estimate_negative_binomial(x)
    reference = NegativeBinomial(x, np.ones(3000)).fit([np.log(mu), 1 / size], disp=False, maxiter=200)
    assert nb_log_likelihood(x, *fit) >= reference.llf - 1e-5
    assert_allclose(fit, [1 / reference.params[1], x.mean()], rtol=5e-3)


def test_nb_fit_is_poisson_without_overdispersion():
    assert recallx.estimate_negative_binomial([1, 2, 3, 2]) == (np.inf, 2)


def test_nb_fits_reach_recalls_likelihood(shared):
    folder = shared / "reference" / "seurat"
    counts = scipy.io.mmread(folder / "counts.mtx.gz", spmatrix=False).toarray()
    genes = pd.Index(pd.read_csv(folder / "genes.csv.gz")["gene"])
    for gene in pd.read_csv(folder / "marginal_fits.csv.gz").itertuples():
        x = counts[genes.get_loc(gene.gene)]
        best = np.nanmax([gene.nb_loglik, gene.nb_loglik_best, -np.inf])
        assert nb_log_likelihood(x, *recallx.estimate_negative_binomial(x)) >= best - 1e-5
        if gene.zip_pi > 0 and gene.max_count > 1:
            assert_allclose(recallx.estimate_zi_poisson(x), [gene.zip_lambda, gene.zip_pi], rtol=1e-6)


def test_fits_with_depths_and_batches_recover_the_truth():
    rng = np.random.default_rng(2)
    depth, batch = rng.lognormal(0, 0.7, 20000), rng.integers(2, size=20000)
    mean = depth / depth.mean() * np.array([1.0, 3.0])[batch]
    nb, zip_ = rng.negative_binomial(2, 2 / (2 + mean)), rng.poisson(mean) * (rng.random(20000) > 0.4)
    counts, design = sp.csc_array(np.column_stack([nb, zip_]).astype(np.float32)), Design.of(depth, batch)
    best = optimize.minimize_scalar(lambda size: -nb_log_likelihood(nb, size, mean), bounds=(0.1, 10)).x
    assert_allclose(fit_marginals(counts, design, "NB").size[0], best, rtol=0.03)
    fit = fit_marginals(counts, design, "ZIP")
    assert_allclose([*fit.rate[1], fit.zero_share[1]], [1, 3, 0.4], rtol=0.04)


@pytest.mark.parametrize("copula", [False, True])
@pytest.mark.parametrize(
    ("mean", "size", "zeros"),
    [(0.05, np.inf, 0), (3, np.inf, 0.7), (2, 0.4, 0), (40, 3, 0), (5000, 0.5, 0), (900, np.inf, 0.2)],
)
def test_draws_follow_each_cells_own_distribution(mean, size, zeros, copula):
    rng = np.random.default_rng(3)
    depth, batch = rng.lognormal(0, 0.6, 20000), rng.integers(2, size=20000)
    fit = Marginals(np.array([[mean, 2.0 * mean]]), np.array([size], float), np.array([zeros], float))
    x = draw(fit, Design.of(depth, batch), rng, np.full((1, 1), 0.7, np.float32) if copula else None).toarray()[:, 0]
    mu = mean * (1 + batch) * depth / depth.mean()
    counts = stats.poisson(mu) if np.isinf(size) else stats.nbinom(size, size / (size + mu))
    below, upto = (zeros + (1 - zeros) * counts.cdf(x - 1)) * (x > 0), zeros + (1 - zeros) * counts.cdf(x)
    assert stats.kstest(rng.uniform(below, upto), "uniform").statistic < 0.014


def correlated_counts(cells, correlation, family, rng):
    genes = len(correlation)
    u = stats.norm.cdf(rng.multivariate_normal(np.zeros(genes), correlation, cells))
    mean = rng.permutation(np.geomspace(0.4, 12, genes))
    if family == "NB":
        return stats.nbinom.ppf(u, 2, 2 / (2 + mean))
    return stats.poisson.ppf(((u - 0.2) / 0.8).clip(1e-12), mean)


@pytest.mark.parametrize("family", ["ZIP", "NB"])
@pytest.mark.parametrize("shape", ["blocks", "chain", "more genes than cells"])
def test_copula_knockoffs_keep_marginals_and_correlations(family, shape):
    cells, genes = (400, 600) if shape == "more genes than cells" else (5000, 40)
    index, signs = np.arange(genes), (-1) ** np.arange(genes)
    blocks = np.where(index[:, None] % 4 == index % 4, 0.5, 0) + 0.5 * np.eye(genes)
    truth = 0.7 ** np.abs(index[:, None] - index) * np.outer(signs, signs) if shape == "chain" else blocks
    real = correlated_counts(cells, truth, family, np.random.default_rng(4))
    real = real[real.any(1)]
    copula, plain = (
        recallx.make_knockoffs(ad.AnnData(real), null_method=null, verbose=False).X.toarray()
        for null in (f"{family}-copula", family)
    )
    assert np.median(np.abs(copula.mean(0) / real.mean(0) - 1)) < 2 / np.sqrt(cells)
    assert np.abs((copula == 0).mean(0) - (real == 0).mean(0)).mean() < 0.6 / np.sqrt(cells)
    linked = (np.abs(truth) > 0.3) & (truth < 1)
    wanted, got = np.corrcoef(real.T), np.corrcoef(copula.T)
    assert np.abs(got - wanted).mean() < 1.6 / np.sqrt(cells)
    assert np.abs(got[linked]).mean() == pytest.approx(np.abs(wanted[linked]).mean(), rel=0.1)
    assert np.abs(np.corrcoef(plain.T)[linked]).mean() < 1.2 / np.sqrt(cells)
    assert np.abs([stats.pearsonr(*pair)[0] for pair in zip(real.T, copula.T, strict=True)]).mean() < 1.5 / np.sqrt(
        cells
    )


def test_sampler_follows_its_seed_and_checks_its_arguments():
    assert (recallx.rzipoisson(50, 3, 0.2, seed=1) == recallx.rzipoisson(50, 3, 0.2, seed=1)).all()
    assert not recallx.rzipoisson(50, 0, 0).any()
    with pytest.raises(recallx.InputError, match=r"`prop_zero` is 1\.5"):
        recallx.rzipoisson(5, 1, 1.5)


def test_a_copula_over_30_000_genes_forms_no_matrix_of_genes_by_genes():
    adata = recallx.simulate_counts(100, 32_000, depth=100_000)
    tracemalloc.start()
    knockoffs = recallx.make_knockoffs(adata, null_method="NB-copula", n_top_genes=30_000, verbose=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert knockoffs.shape == (100, 30_000)
    assert peak < 30_000**2 / 2
