"""The null models, for users."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..compute.sparse import by_cell
from ..compute.threads import running
from ..data.selection import LEAST_CELLS, gene_names
from ..data.sources import find_counts
from ..data.values import Fault, first_fault
from ..errors import InputError, check_between, check_choice, check_whole
from ..io.matrices import opened
from ..preprocess.variable_genes import select_genes
from .design import Design
from .marginals import Marginals, fit_marginals
from .model import NULL_METHODS, published_null
from .sampling import draw


class ZiPoissonFit(NamedTuple):
    lambda_hat: float
    pi_hat: float


class NegativeBinomialFit(NamedTuple):
    size: float
    mu: float


def _fit_one(x: ArrayLike, family: str) -> Marginals:
    values = np.asarray(x)
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "biuf":
        raise InputError("`x` is not a vector of numbers. Give one gene's counts.")
    at, fault = first_fault(values.astype(np.float64))
    if fault != Fault.NONE:
        raise InputError(f"`x` holds {values[at]}. Give raw counts: whole numbers, none negative or missing.")
    return fit_marginals(sp.csc_array(values.astype(np.float32)[:, None]), Design.flat(len(values)), family)


def estimate_zi_poisson(x: ArrayLike) -> ZiPoissonFit:
    """The maximum-likelihood Poisson mean and share of extra zeros of one gene's counts `x`.

    Counts with no more zeros than a Poisson's get `pi_hat` 0 and their mean.

    Examples
    --------
    >>> estimate_zi_poisson([0, 1, 0, 1])
    ZiPoissonFit(lambda_hat=0.5, pi_hat=0.0)
    """
    fit = _fit_one(x, "ZIP")
    return ZiPoissonFit(fit.rate.item(), fit.zero_share.item())


def estimate_negative_binomial(x: ArrayLike) -> NegativeBinomialFit:
    """The maximum-likelihood size and mean of one gene's counts `x`, where the variance is mu + mu^2 / size.

    The size is infinite, the Poisson limit, when the variance does not exceed the mean.

    Examples
    --------
    >>> estimate_negative_binomial([1, 2, 1, 2])
    NegativeBinomialFit(size=inf, mu=1.5)
    """
    fit = _fit_one(x, "NB")
    return NegativeBinomialFit(fit.size.item(), fit.rate.item())


def rzipoisson(n: int, lam: float, prop_zero: float, *, seed: int | None = None) -> np.ndarray:
    """`n` counts that are 0 with probability `prop_zero`, and otherwise Poisson with mean `lam`.

    Examples
    --------
    >>> rzipoisson(3, 5.0, 1.0)
    array([0, 0, 0])
    """
    check_whole("n", n, 0)
    check_between("lam", lam, 0, 1e7, or_low=True)
    if prop_zero != 1:
        check_between("prop_zero", prop_zero, 0, 1, or_low=True)
    if n == 0 or prop_zero == 1:
        return np.zeros(n, np.int64)
    fit = Marginals(np.full((1, 1), lam, float), np.full(1, np.inf), np.full(1, prop_zero, float))
    return draw(fit, Design.flat(n), np.random.default_rng(seed)).toarray().ravel().astype(np.int64)


def make_knockoffs(
    adata: Any,
    *,
    null_method: str = "ZIP",
    n_top_genes: int = 2000,
    layer: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ad.AnnData:
    """One knockoff for each variable gene, as the published procedure draws them.

    The arguments are those of `find_clusters`. `adata` is left as it is.

    Returns
    -------
    Knockoff counts in `X`, under their genes' names, and the real counts in `layers["real"]`. `var` has each fit:
    `mean` (apart from extra zeros), `size` and `zero_share`.

    Examples
    --------
    >>> import recallx
    >>> make_knockoffs(recallx.simulate_counts(200, 300), n_top_genes=50, verbose=False).shape
    (200, 50)
    """
    check_choice("null_method", null_method, NULL_METHODS)
    check_whole("seed", seed, 0)
    with running(n_jobs, verbose), opened(adata) as adata:
        data = select_genes(counts := find_counts(adata, layer, least_cells=LEAST_CELLS), n_top_genes)
        null = published_null(data.by_gene(), null_method, data.batch)
        knockoffs = by_cell(null.draw(np.random.default_rng(seed)))
    fit = null.marginals
    return ad.AnnData(
        sp.csr_matrix(knockoffs),
        pd.DataFrame(index=counts.cells[data.cells]),
        pd.DataFrame(
            {"mean": fit.rate[:, 0], "size": fit.size, "zero_share": fit.zero_share}, gene_names(counts)[data.genes]
        ),
        layers={"real": sp.csr_matrix(data.counts)},
    )
