"""Markers so plain that no batch effect explains them."""

import numpy as np

from ..preprocess.profiles import Profiles

PLAIN_FOLD, LINEAGE_FOLD, _LEAST_DETECTION = 8, 4, 0.25
LEAST_PLAIN = 4
_MOST_LACKING = 0.5


def raised(own: Profiles, other: Profiles, fold: float) -> np.ndarray:
    return (own.folds_over(other) >= fold) & (own.detection >= _LEAST_DETECTION)


def other_lineages(first: Profiles, second: Profiles) -> np.ndarray:
    """For each row, whether one side has plain markers and the other has markers too.

    A treatment or a dirty sample adds genes to one side only.
    """

    def plain_on(own: Profiles, other: Profiles) -> np.ndarray:
        return np.minimum(raised(own, other, PLAIN_FOLD).sum(1), raised(other, own, LINEAGE_FOLD).sum(1)) >= LEAST_PLAIN

    return plain_on(first, second) | plain_on(second, first)


def lacks_the_markers(guests: Profiles, hosts: Profiles, elsewhere: Profiles) -> bool:
    """Whether `guests` lack most genes that tell `hosts` from the cells `elsewhere`. Another chemistry loses few."""
    markers = raised(hosts, elsewhere, LINEAGE_FOLD) & (elsewhere.cells > 0)
    return bool(markers.sum() >= LEAST_PLAIN and raised(hosts, guests, LINEAGE_FOLD)[markers].mean() >= _MOST_LACKING)
