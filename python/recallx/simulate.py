"""Simulated counts whose truth is known, for the demo, tests, vignettes and benchmarks."""

from collections.abc import Callable, Sequence

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .errors import check_between, check_whole
from .threads import each, spans, using_threads


def simulate_counts(
    cells: int = 1000,
    genes: int = 2000,
    groups: int | Sequence[float] = 3,
    *,
    depth: float = 2000,
    depth_sd: float = 0.3,
    marker_share: float = 0.06,
    log_fold: float = 1.2,
    programmes: int = 0,
    programme_sd: float = 0.4,
    programme_skew: float = 0.0,
    batches: int = 1,
    batch_sd: float = 0.25,
    seed: int = 0,
) -> ad.AnnData:
    """Negative binomial counts of cells in known groups.

    Parameters
    ----------
    cells, genes
        The size of the matrix.
    groups
        The number of equal groups, or their relative sizes.
    depth, depth_sd
        The median library size, and the standard deviation of its logarithm.
    marker_share, log_fold
        The share of genes that each group shifts, and the mean shift in natural-log units.
    programmes, programme_sd, programme_skew
        Continuous gene programmes that run through every group, the spread of their effects on a gene, and how
        log-normal their activity is: 0 is normal, and 1 is high in a few cells only.
    batches, batch_sd
        The number of batches, and the spread of their log effects on every gene.
    seed
        The same seed gives the same cells.

    Returns
    -------
    Counts in `X`, `obs["truth"]`, `obs["batch"]`, and each group's true log shifts in `varm["log_fold"]`.

    Examples
    --------
    >>> simulate_counts(300, 500, groups=2).shape
    (300, 500)
    """
    for name, value in {"cells": cells, "genes": genes, "batches": batches}.items():
        check_whole(name, value, 1)
    shares = np.ones(groups) if isinstance(groups, int) else np.asarray(groups, float)
    check_between("groups", shares.min() if len(shares) else 0, 0)
    rng = np.random.default_rng(seed)
    base = rng.normal(0, 1.5, genes)
    shape = (len(shares), genes)
    shifts = (rng.random(shape) < marker_share) * rng.choice([-1, 1], shape) * rng.gamma(9, log_fold / 9, shape)
    batch_shifts = rng.normal(0, batch_sd * (batches > 1), (batches, genes))
    effects = rng.normal(0, programme_sd, (programmes, genes)) * (rng.random((programmes, genes)) < 0.08)
    truth, batch = rng.choice(len(shares), cells, p=shares / shares.sum()), rng.integers(batches, size=cells)
    activity = rng.standard_normal((cells, programmes))
    if programme_skew:
        activity = np.expm1(programme_skew * activity) / programme_skew

    counts = _draw_counts(
        lambda rows: base + shifts[truth[rows]] + batch_shifts[batch[rows]] + activity[rows] @ effects,
        rng.lognormal(np.log(depth), depth_sd, cells),
        genes,
        rng,
    )
    obs = pd.DataFrame({"truth": _named("group", truth), "batch": _named("batch", batch)}, _numbered("cell", cells))
    return ad.AnnData(counts, obs, pd.DataFrame(index=_numbered("gene", genes)), varm={"log_fold": shifts.T})


def _draw_counts(
    log_profile: Callable[[slice], np.ndarray], library: np.ndarray, genes: int, rng: np.random.Generator
) -> sp.csr_matrix:
    size = rng.lognormal(1.3, 0.7, genes)

    def draw(job: tuple[slice, np.random.Generator]) -> sp.csr_matrix:
        rows, own_rng = job
        mean = np.exp(log_profile(rows))
        mean *= (library[rows] / mean.sum(1))[:, None]
        return sp.csr_matrix(own_rng.negative_binomial(size, size / (size + mean)).astype(np.int32))

    blocks = spans(len(library), 500)
    with using_threads(None):
        return sp.vstack(each(draw, zip(blocks, rng.spawn(len(blocks)), strict=True)), format="csr")


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


def _named(stem: str, codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, _numbered(stem, codes.max() + 1)).remove_unused_categories()
