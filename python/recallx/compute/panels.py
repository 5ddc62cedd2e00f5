"""Dense algebra on panels, which are float32 arrays of WIDTH columns.

Most decompositions are of a few hundred cells. NumPy would spend longer on its many calls than on the sums, and would
hold the interpreter's lock meanwhile.
"""

import math

import numpy as np

from .simd import WIDTH, add_scaled, load, store, zero_vector
from .threads import inner, kernel


@inner
def _products(left: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """out = left.T @ panel"""
    for column in range(left.shape[1]):
        store(out, column, zero_vector())
    for row in range(len(panel)):
        own = load(panel, row)
        for column in range(left.shape[1]):
            store(out, column, add_scaled(load(out, column), left[row, column], own))


@inner
def _subtract(left: np.ndarray, weights: np.ndarray, panel: np.ndarray) -> None:
    """panel -= left @ weights"""
    for row in range(len(panel)):
        own = load(panel, row)
        for column in range(left.shape[1]):
            own = add_scaled(own, -left[row, column], load(weights, column))
        store(panel, row, own)


@kernel
def subtract_product(
    left: np.ndarray, right: np.ndarray, panel: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """out -= left @ right.T @ panel"""
    _products(right, panel, scratch)
    _subtract(left, scratch, out)


@kernel
def orthonormalise(
    known: np.ndarray, panel: np.ndarray, overlaps: np.ndarray, scratch: np.ndarray, floor: float
) -> None:
    """Against the `known` panels, whose products with it go to `overlaps`, and then within itself.

    What is left of a column is rounding error if it is under `floor` times the largest overlap, and becomes zero.
    """
    largest = 0.0
    for at in range(len(known)):
        _products(known[at], panel, overlaps[at])
        _subtract(known[at], overlaps[at], panel)
        for row in range(WIDTH):
            for column in range(WIDTH):
                largest = max(largest, abs(overlaps[at, row, column]))
    for at in range(len(known)):  # twice is enough
        _products(known[at], panel, scratch)
        _subtract(known[at], scratch, panel)
    for column in range(WIDTH):
        sums = zero_vector()
        for row in range(len(panel)):
            sums = add_scaled(sums, panel[row, column], load(panel, row))
        store(scratch, 0, sums)
        square = scratch[0, column]
        scale = 1 / math.sqrt(square) if square > (floor * largest) ** 2 + 1e-30 else 0.0
        for other in range(WIDTH):
            scratch[0, other] *= -scale * scale * (other > column)
        shares = load(scratch, 0)
        for row in range(len(panel)):
            own = panel[row, column]
            store(panel, row, add_scaled(load(panel, row), own, shares))
            panel[row, column] = own * scale
