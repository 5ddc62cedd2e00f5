"""Clusters that are real, and yet no type of cell: doublets, cells between two types, and damaged cells."""

import numpy as np

from ..preprocess.profiles import Profiles

_MOST_SOURCES = 12
_LEFT_BY_TWO, _LEFT_BY_MANY = 1 / 3, 0.15  # the misfit of a mixture, over that of the closest single cluster
_LEAST_SHARE = 0.1
_DOUBLET_DEPTH, _LOW_DEPTH = 1.25, 0.35  # of the depth of the clusters that it is made of
_OWN_FOLD, _OWN_DETECTION, _LEAST_OWN = 3, 0.1, 3
_MITOCHONDRIAL_SHARE, _MITOCHONDRIAL_FOLD = 0.15, 3


def flags(pools: Profiles, medians: np.ndarray, count: int) -> list[str]:
    """For the first `count` clusters, from pooled counts and their cells' median depth and mitochondrial share."""
    sizes, (depth, mitochondrial) = pools.cells[:, 0], medians.T
    usual_share = np.quantile(mitochondrial, 0.5, weights=sizes, method="inverted_cdf")
    damaged = mitochondrial > max(_MITOCHONDRIAL_SHARE, _MITOCHONDRIAL_FOLD * usual_share)
    shares, detection, distances = pools.shares, pools.detection, pools.distances()

    def flag(own: int) -> str:
        if damaged[own]:
            return "low_quality"
        sources = np.argsort(distances[own], kind="stable")[:-1][:_MOST_SOURCES]
        # A mixture has no gene that all its sources lack.
        highest = shares[sources].max(0, initial=0) + 1 / pools.library[own]
        if np.count_nonzero((shares[own] > _OWN_FOLD * highest) & (detection[own] > _OWN_DETECTION)) >= _LEAST_OWN:
            return ""
        if not len(sources := sources[sizes[sources] > sizes[own] / 2]):
            return ""
        weights, by_two, by_many = _mixture(shares[[own, *sources]], pools.sampling_variance[[own, *sources]])
        relative_depth = depth[own] / (weights @ depth[sources])
        if relative_depth < _LOW_DEPTH:
            return "low_quality"
        if (by_two > _LEFT_BY_TWO and by_many > _LEFT_BY_MANY) or weights.max() > 1 - _LEAST_SHARE:
            return ""
        return "doublets" if relative_depth > _DOUBLET_DEPTH else "between"

    return [flag(own) for own in range(count)]


def _mixture(shares: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Fit the first row by the others. Gives their weights, and the misfit of the main two and of all of them, over
    that of the best one alone. Noise is left out."""
    from scipy.optimize import nnls  # slow to import

    precision = 1 / (shares[0] + shares[1:].mean(0)).clip(1e-12)
    products, noise = ((shares * precision) @ shares.T).astype(float), variances @ precision
    squares, axes = np.linalg.eigh(products)
    points = (axes * np.sqrt(squares.clip(0))).T  # columns with the same products, and far fewer rows
    alone = max((np.square(points[:, 1:] - points[:, :1]).sum(0) - noise[0] - noise[1:]).min(), 1e-12)

    def fit(used: np.ndarray) -> tuple[np.ndarray, float]:
        weights, residual = nnls(points[:, 1 + used], points[:, 0])
        return weights, float((residual**2 - noise[0] - weights**2 @ noise[1 + used]) / alone)

    weights, by_many = fit(np.arange(len(shares) - 1))
    return weights / weights.sum().clip(1e-12), fit(np.argsort(-weights, kind="stable")[:2])[1], by_many
