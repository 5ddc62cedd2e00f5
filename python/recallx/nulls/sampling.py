"""Draw counts from fitted marginals, doing work only where the count may be above zero."""

import math

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaincinv

from ..compute.sparse import compressed
from ..compute.threads import each, even_spans, inner, kernel
from .design import Design
from .marginals import Marginals

# A quantile costs one step for each count. Past this mean it comes from the gamma with the same mean and variance.
_LARGEST_WALK = 256.0
_LARGEST_INDEPENDENT_WALK = 20.0
_STALE = 0.8  # a bound on the mean is renewed once the cells' means have fallen to this share of it


def draw(fit: Marginals, design: Design, rng: np.random.Generator, loadings: np.ndarray | None = None) -> sp.csc_array:
    """Cells by genes. With `loadings`, genes are joined by a Gaussian copula with that factor structure."""
    cells, genes = len(design.order), len(fit.size)
    strata = design.order, design.depth, design.starts, design.stratum_batch
    batches = np.append(design.starts[:-1][np.diff(design.stratum_batch, prepend=-1) > 0], cells)
    factors = None if loadings is None else rng.standard_normal((loadings.shape[1], cells), np.float32)

    def draw_part(job: tuple[slice, np.random.Generator]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part, own_rng = job
        room = cells * (part.stop - part.start)
        values, rows, ends = np.empty(room, np.float32), np.empty(room, np.int32), np.empty(part.stop - part.start, int)
        marginals = fit.rate[part], fit.size[part], fit.zero_share[part]
        if loadings is None:
            if _independent(*marginals, design.order, design.depth, batches, own_rng, values, rows, ends):
                at = np.flatnonzero(values[: ends[-1]] < 0)
                mean, size = -values[at].astype(float), fit.size[part][np.searchsorted(ends, at, "right")]
                spread = np.isfinite(size)
                mean[spread] *= own_rng.standard_gamma(size[spread]) / size[spread]
                values[at] = own_rng.poisson(mean)
        else:
            own_sd = np.sqrt(1 - (loadings[part].astype(np.float64) ** 2).sum(1))
            large = _correlated(*marginals, *strata, loadings[part] @ factors, own_sd, own_rng, values, rows, ends)
            at, u, mean, size = large.T
            shape = mean / (1 + mean / size)
            values[at.astype(int)] = np.rint(gammaincinv(shape, u) * mean / shape)
        return values[: ends[-1]].copy(), rows[: ends[-1]].copy(), np.diff(ends, prepend=0)

    parts = even_spans(genes, cells * genes, grain=400_000, most=512)
    drawn = each(draw_part, zip(parts, rng.spawn(len(parts)) if len(parts) > 1 else [rng], strict=True))
    knockoffs = sp.csc_array(compressed(drawn), (cells, genes))
    if not knockoffs.data.all():
        knockoffs.eliminate_zeros()
    return knockoffs


@inner
def _chance_of_zero(mean: float, size: float) -> float:
    return math.exp(-mean if size == math.inf else -size * math.log1p(mean / size))


@inner
def _quantile(u: float, mean: float, size: float, chance_of_zero: float) -> int:
    """Walk up the distribution, using P(k + 1) = P(k) (first + growth k) / (k + 1)."""
    growth = mean / (size + mean)
    first, chance, count = mean * (1 - growth), chance_of_zero, 0
    while u > chance and (chance > 1e-16 or count < mean):
        u -= chance
        chance *= (first + growth * count) / (count + 1)
        count += 1
    return count


@kernel
def _independent(
    rate: np.ndarray,
    size: np.ndarray,
    zero_share: np.ndarray,
    order: np.ndarray,
    depth: np.ndarray,
    batches: np.ndarray,
    rng: np.random.Generator,
    values: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
) -> bool:
    """Jump to the next cell whose uniform would be a non-zero at the depth of an earlier one, and look only there.

    Returns whether some values are large means, negated, whose counts NumPy is quicker to draw.
    """
    stored, deferred = 0, False
    for gene in range(len(size)):
        for batch in range(len(batches) - 1):
            base, cell, stop = rate[gene, batch], batches[batch] - 1, batches[batch + 1]
            mean, bound, lowest, zero, spacing = base * depth[cell + 1], math.inf, 0.0, 0.0, 0.0
            while base > 0:
                if mean < _STALE * bound:
                    zero = _chance_of_zero(mean, size[gene]) if bound > _LARGEST_INDEPENDENT_WALK else zero
                    bound, lowest = mean, 0.0 if mean > _LARGEST_INDEPENDENT_WALK else zero
                    spacing = -1 / math.log(zero_share[gene] + (1 - zero_share[gene]) * lowest)
                cell += 1 + int(min(abs(rng.standard_exponential() * spacing), float(stop)))
                if cell >= stop:
                    break
                if bound > _LARGEST_INDEPENDENT_WALK:
                    mean, deferred = base * depth[cell], True
                    values[stored] = -mean
                else:
                    if base * depth[cell] != mean:
                        mean = base * depth[cell]
                        zero = _chance_of_zero(mean, size[gene])
                    values[stored] = _quantile(lowest + (1 - lowest) * rng.random(), mean, size[gene], zero)
                rows[stored] = order[cell]
                stored += values[stored] != 0
        ends[gene] = stored
    return deferred


@kernel
def _correlated(
    rate: np.ndarray,
    size: np.ndarray,
    zero_share: np.ndarray,
    order: np.ndarray,
    depth: np.ndarray,
    starts: np.ndarray,
    batch: np.ndarray,
    shared: np.ndarray,
    own_sd: np.ndarray,
    rng: np.random.Generator,
    values: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    """Map normals through the quantile function. Returns place, uniform, mean and size for the large means."""
    stored, large, deferred = 0, np.empty((shared.size, 4)), 0
    for gene in range(len(size)):
        known_zero, mean, zero = -np.inf, 0.0, 1.0
        for stratum in range(len(batch)):
            base = rate[gene, batch[stratum]]
            if batch[stratum] != batch[stratum - 1]:
                known_zero = -np.inf
            for cell in range(starts[stratum], starts[stratum + 1] if base else 0):
                normal = shared[gene, cell] + own_sd[gene] * rng.standard_normal()
                if normal <= known_zero:  # it gave zero in a deeper cell of this batch
                    continue
                u = min(1 - math.erfc(normal * 0.5**0.5) / 2 / (1 - zero_share[gene]), 1 - 1e-12)
                if base * depth[cell] != mean:
                    mean = base * depth[cell]
                    zero = _chance_of_zero(mean, size[gene])
                if u <= zero:
                    known_zero = normal
                    continue
                if mean > _LARGEST_WALK:
                    large[deferred, 0], large[deferred, 1], large[deferred, 2] = stored, u, mean
                    large[deferred, 3] = size[gene]
                    deferred += 1
                else:
                    values[stored] = _quantile(u, mean, size[gene], zero)
                rows[stored] = order[cell]
                stored += 1
        ends[gene] = stored
    return large[:deferred]
