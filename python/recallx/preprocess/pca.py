"""Leading principal components of a scaled sparse matrix, by block Lanczos."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..compute.simd import WIDTH
from ..compute.sparse import add_gram, gene_spans, pointers
from ..compute.threads import each
from .normalize import Scaled

_TALL = 4  # with this many cells to a gene, working among the genes repays turning the matrix
_GRID = np.linspace(0, 1, 41, dtype=np.float32)[1:-1]


@dataclass(frozen=True)
class Components:
    """Found among the rows of `matrix`, which are the genes if it was `turned`. The other side costs one product."""

    matrix: Scaled
    turned: bool
    vectors: np.ndarray  # U times the singular values
    squares: np.ndarray

    @property
    def cells(self) -> int:
        return int(self.matrix.values.shape[self.turned])

    @property
    def variance(self) -> np.ndarray:
        return self.squares / (self.cells - 1)

    @cached_property
    def scores(self) -> np.ndarray:
        """Cells by components."""
        return self.matrix.transposed_times(self.axes) if self.turned else self.vectors

    @cached_property
    def axes(self) -> np.ndarray:
        """Genes by components, each of length 1."""
        squares = self.squares.clip(1e-12).astype(np.float32)
        return self.vectors / np.sqrt(squares) if self.turned else self.matrix.transposed_times(self.vectors) / squares


def _times_gram(matrix: Scaled, block: np.ndarray) -> np.ndarray:
    """X @ X.T @ block"""
    values = matrix.values
    loads = np.dot(matrix.effects.T, -(matrix.design.T @ block))
    parts = each(
        lambda genes: add_gram(values.data, values.indices, pointers(values, genes), block, loads[genes]),
        gene_spans(values, most=8),
    )
    return sum(parts, -np.dot(matrix.design, matrix.effects @ loads))


def _orthonormal(block: np.ndarray, floor: float) -> np.ndarray:
    """Directions whose length is under `floor` are rounding error, and become zero."""
    wide = block.astype(np.float64)
    squares, directions = np.linalg.eigh(wide.T @ wide)
    return (wide @ (directions * ((squares > floor**2) / np.sqrt(squares.clip(1e-200))))).astype(np.float32)


@lru_cache(16)
def _first_block(rows: int) -> np.ndarray:
    """Most pairs have one of a few sizes."""
    return _orthonormal(np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32), 1e-4)


def pca(matrix: Scaled, count: int, *, tolerance: float = 5e-4, most_steps: int = 24) -> Components:
    """The first `count` components, each with a residual under `tolerance` times its eigenvalue if steps allow.

    Components in the noise converge last, and any mixture of them serves as well.
    """
    if turned := matrix.values.shape[0] > _TALL * matrix.values.shape[1]:
        matrix = matrix.transposed()
    rows = matrix.values.shape[0]
    least_steps = math.ceil(count / WIDTH) + 3
    steps = max(most_steps, least_steps - 1)
    basis = np.empty((steps * WIDTH, rows), np.float32)
    projected = np.zeros((steps * WIDTH, steps * WIDTH))
    block = _first_block(rows)
    for step in range(1, steps + 1):
        newest = slice((step - 1) * WIDTH, step * WIDTH)
        basis[newest] = block.T
        known = basis[: newest.stop]
        image = _times_gram(matrix, block)
        projected[: newest.stop, newest] = overlap = known @ image
        if step < steps:
            image -= known.T @ overlap
            image -= known.T @ (known @ image)
            block = _orthonormal(image, 1e-5 * projected.max())
        last = step == steps or not block.any()
        if last or (step >= 2 * least_steps and step % 2 == 0):
            squares, mixing = np.linalg.eigh(projected[: newest.stop, : newest.stop], "U")
            squares, mixing = squares[::-1][:count].clip(0), mixing[:, ::-1][:, :count].astype(np.float32)
            if last or (np.linalg.norm(image @ mixing[newest], axis=0) <= tolerance * squares).all():
                break
    return Components(matrix, turned, known.T @ (mixing * np.sqrt(squares, dtype=np.float32)), squares)


def count_above_noise(components: Components, gene_variances: np.ndarray, copies: int = 1) -> int:
    """How many components exceed the edge of the spectrum of independent genes, `copies` for each variance.

    This is the Marchenko-Pastur edge for unequal variances (Silverstein and Choi 1995). The 10% margin allows for
    sparse genes and for cells of unequal depth, which widen the spectrum.
    """
    if not gene_variances.any():
        return 0
    largest = float(gene_variances.max())
    relative = (gene_variances / largest).astype(np.float32)
    edge = largest * (1 / _GRID + copies * (relative / (1 - relative * _GRID[:, None])).sum(1) / components.cells).min()
    return int(np.count_nonzero(components.variance > 1.1 * edge))
