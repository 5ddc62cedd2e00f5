"""Leading principal components of a scaled sparse matrix, by block Lanczos."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..compute.panels import orthonormalise, subtract_product
from ..compute.simd import WIDTH
from ..compute.sparse import add_gram, gene_spans, pointers
from ..compute.threads import each
from .normalize import Scaled

_TALL = 4  # with this many cells to a gene, working among the genes repays turning the matrix
_NOISE_ROWS, _ROUNDING = 4096, 1e-5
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


def _gram(matrix: Scaled) -> Callable[[np.ndarray], np.ndarray]:
    """From a panel to X @ X.T @ panel."""
    values, parts = matrix.values, gene_spans(matrix.values, most=8)
    design, effects = (np.ascontiguousarray(part, np.float32) for part in (matrix.design, matrix.effects.T))
    scratch = np.empty((design.shape[1], WIDTH), np.float32)

    def times(panel: np.ndarray) -> np.ndarray:
        subtract_product(effects, design, panel, scratch, loads := np.zeros((len(effects), WIDTH), np.float32))
        images = each(
            lambda genes: add_gram(values.data, values.indices, pointers(values, genes), panel, loads[genes]), parts
        )
        subtract_product(design, effects, loads, scratch, image := sum(images[1:], images[0]))
        return image

    return times


@cache
def _noise() -> np.ndarray:
    """Drawn once, as most matrices are smaller."""
    return np.random.default_rng(0).standard_normal((_NOISE_ROWS, WIDTH), np.float32)


def pca(matrix: Scaled, count: int, *, tolerance: float = 5e-4, most_steps: int = 24) -> Components:
    """The first `count` components, each with a residual under `tolerance` times its eigenvalue if steps allow.

    Components in the noise converge last, and any mixture of them serves as well.
    """
    if turned := matrix.values.shape[0] > _TALL * matrix.values.shape[1]:
        matrix = matrix.transposed()
    rows = matrix.values.shape[0]
    least_steps = math.ceil(count / WIDTH) + 3
    steps = max(most_steps, least_steps - 1)
    basis, projected = np.empty((steps, rows, WIDTH), np.float32), np.zeros((steps, steps, WIDTH, WIDTH), np.float32)
    times_gram, scratch = _gram(matrix), np.empty((WIDTH, WIDTH), np.float32)
    block = (
        _noise()[:rows].copy()
        if rows <= _NOISE_ROWS
        else np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    )
    block[:, rows:] = 0  # with so few rows, these columns would add no direction
    orthonormalise(basis[:0], block, projected[0], scratch, _ROUNDING)
    for step in range(1, steps + 1):
        basis[step - 1] = block
        block = times_gram(block)
        checked = step >= 2 * least_steps and step % 2 == 0
        image = block.copy() if checked else block
        orthonormalise(basis[:step], block, projected[step - 1], scratch, _ROUNDING)
        last = step == steps or not block.any()
        if last or checked:
            gram = projected[:step, :step].transpose(1, 2, 0, 3).reshape(step * WIDTH, -1)
            squares, mixing = np.linalg.eigh(gram.astype(float), "U")
            squares, mixing = squares[::-1][:count].clip(0), mixing[:, ::-1][:, :count].astype(np.float32)
            if last or (np.linalg.norm(block.T @ image @ mixing[-WIDTH:], axis=0) <= tolerance * squares).all():
                break
    known = basis[:step].transpose(1, 0, 2).reshape(rows, -1)
    return Components(matrix, turned, known @ (mixing * np.sqrt(squares, dtype=np.float32)), squares)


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
