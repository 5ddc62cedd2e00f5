"""Sparse cells times a network's first layer, and the gradient of that product.

The weights lie in panels of 64 columns and the genes are taken in bands, so that the weights in use stay in the
processor's cache while every cell of the block passes over them.
"""

import math
from typing import Any

import numpy as np

from .rows import Rows
from .simd import WIDTH, add_scaled, load, store, zeros
from .threads import each, kernel

PANEL = 4 * WIDTH
_BAND_BITS = 8


def as_panels(matrix: np.ndarray) -> np.ndarray:
    """Rows by columns, as panels by rows by PANEL."""
    panels = zeros(math.ceil(matrix.shape[1] / PANEL), len(matrix), PANEL)
    for panel, start in zip(panels, range(0, matrix.shape[1], PANEL), strict=True):
        part = matrix[:, start : start + PANEL]
        panel[:, : part.shape[1]] = part
    return panels


def from_panels(panels: np.ndarray, columns: int) -> np.ndarray:
    return np.concatenate(panels, axis=1)[:, :columns]


class Banded:
    """A block of cells, with its values in order of band, then cell."""

    def __init__(self, rows: Rows, genes: int) -> None:
        self.cells, self._genes = rows.cells, genes
        self._arrays = _by_band(*rows, (genes >> _BAND_BITS) + 1)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Panels of genes in, panels of cells out."""
        return self._apply(_gather, weights, self.cells)

    def transposed_times(self, gradient: np.ndarray) -> np.ndarray:
        """Panels of cells in, panels of genes out."""
        return self._apply(_scatter, gradient, self._genes)

    def _apply(self, product: Any, panels: np.ndarray, rows: int) -> np.ndarray:
        out = zeros(len(panels), rows, PANEL)
        lanes = [(panel.reshape(-1, WIDTH), own.reshape(-1, WIDTH)) for panel, own in zip(panels, out, strict=True)]
        each(lambda pair: product(*self._arrays, self.cells, *pair), lanes)
        return out


@kernel
def _by_band(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, bands: int) -> tuple[np.ndarray, ...]:
    cells = len(starts) - 1
    edges = np.zeros(bands * cells + 1, np.uint64)
    new_values, new_genes = np.empty_like(values), np.empty_like(genes)
    for moving in (False, True):
        free = edges.copy()
        for cell in range(cells):
            at, end = np.uint64(starts[cell]), np.uint64(starts[cell + 1])
            while at < end:  # by runs, as the genes mostly come in order
                band, first = genes[at] >> _BAND_BITS, at
                while at < end and genes[at] >> _BAND_BITS == band:
                    at += np.uint64(1)
                slot, length = band * cells + cell, at - first
                if moving:
                    place = free[slot]
                    for step in range(length):
                        new_values[place + step], new_genes[place + step] = values[first + step], genes[first + step]
                free[slot] += length
        if not moving:
            edges[1:] = free[:-1].cumsum()
    return new_values, new_genes, edges


@kernel
def _gather(
    values: np.ndarray, genes: np.ndarray, edges: np.ndarray, cells: int, weights: np.ndarray, out: np.ndarray
) -> None:
    for slot in range(len(edges) - 1):
        cell = 4 * (slot % cells)
        a, b, c, d = load(out, cell), load(out, cell + 1), load(out, cell + 2), load(out, cell + 3)
        for at in range(edges[slot], edges[slot + 1]):
            value, gene = values[at], 4 * genes[at]
            a, b = add_scaled(a, value, load(weights, gene)), add_scaled(b, value, load(weights, gene + 1))
            c, d = add_scaled(c, value, load(weights, gene + 2)), add_scaled(d, value, load(weights, gene + 3))
        store(out, cell, a), store(out, cell + 1, b), store(out, cell + 2, c), store(out, cell + 3, d)


@kernel
def _scatter(
    values: np.ndarray, genes: np.ndarray, edges: np.ndarray, cells: int, gradient: np.ndarray, out: np.ndarray
) -> None:
    for slot in range(len(edges) - 1):
        cell = 4 * (slot % cells)
        a, b, c, d = load(gradient, cell), load(gradient, cell + 1), load(gradient, cell + 2), load(gradient, cell + 3)
        for at in range(edges[slot], edges[slot + 1]):
            value, gene = values[at], 4 * genes[at]
            store(out, gene, add_scaled(load(out, gene), value, a))
            store(out, gene + 1, add_scaled(load(out, gene + 1), value, b))
            store(out, gene + 2, add_scaled(load(out, gene + 2), value, c))
            store(out, gene + 3, add_scaled(load(out, gene + 3), value, d))
