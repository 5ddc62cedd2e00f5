"""Log-normalisation, and scaling that leaves the matrix sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import by_cell, column_sums, gene_spans, pointers, times, transposed_times, with_values
from ..compute.threads import each, even_spans, kernel

TARGET_SUM = 10_000
SCALE_LIMIT = 10.0


def log_normalize(counts: sp.csc_array, library: np.ndarray, target_sum: float = TARGET_SUM) -> sp.csc_array:
    """log1p(count / library * target_sum), cells by genes."""
    values = np.empty(counts.nnz, np.float32)

    def fill(part: slice) -> None:
        _one_plus_scaled(counts.data[part], counts.indices[part], library, float(target_sum), values[part])
        np.log(values[part], out=values[part])  # vectorised on more processors than log1p

    each(fill, even_spans(counts.nnz, counts.nnz))
    return with_values(counts, values)


@kernel
def _one_plus_scaled(
    counts: np.ndarray, cells: np.ndarray, library: np.ndarray, target_sum: float, out: np.ndarray
) -> None:
    for at in range(len(counts)):  # dividing first keeps equal ratios, such as 1/100 and 2/200, exactly tied
        out[at] = 1 + counts[at] / library[np.uint32(cells[at])] * target_sum


@dataclass(frozen=True)
class Scaled:
    """The dense matrix `values - design @ effects`, cells by genes, which is never formed."""

    values: sp.csc_array
    design: np.ndarray
    effects: np.ndarray

    def toarray(self) -> np.ndarray:
        return self.values.toarray() - self.design @ self.effects

    def transposed(self) -> Scaled:
        return Scaled(by_cell(self.values).T, self.effects.T, self.design.T)

    def times(self, dense: np.ndarray) -> np.ndarray:
        return times(self.values, dense) - self.design @ (self.effects @ dense)

    def transposed_times(self, dense: np.ndarray) -> np.ndarray:
        return transposed_times(self.values, dense) - self.effects.T @ (self.design.T @ dense)


def regress_out(values: sp.csc_array, nuisance: np.ndarray, keeping: np.ndarray | None = None) -> Scaled:
    """Remove the columns of `nuisance`, which span the constant, but spare what the covariates `keeping` explain."""
    design = nuisance if keeping is None else np.column_stack([nuisance, keeping - keeping.mean(0)])
    sums = transposed_times(values, design)
    squares, axes = np.linalg.eigh(
        design.T @ design
    )  # the pseudo-inverse, at a third of NumPy's cost for so few columns
    effects = (axes[: nuisance.shape[1]] / np.where(squares > 1e-9 * squares[-1], squares, np.inf)) @ axes.T @ sums.T
    return Scaled(values, nuisance.astype(np.float32), effects.astype(np.float32))


def variances(expression: sp.csc_array) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and variance. A variance that is only rounding error is 0."""
    (total, squares), cells = column_sums(expression), expression.shape[0]
    spread = squares - total**2 / cells
    return total / cells, spread * (spread > 1e-10 * squares) / (cells - 1)


def ratio(top: Any, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is 0."""
    return np.divide(top, bottom, out=np.zeros(bottom.shape), where=bottom != 0)


@dataclass(frozen=True)
class Scaler:
    """Each gene to mean 0 and variance 1, clipped above at 10. A constant gene becomes 0."""

    weights: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(cls, expression: sp.csc_array, damping: float = 0) -> Scaler:
        """`damping` times the mean variance is added to each, so that rarely seen genes are not lifted as far."""
        mean, variance = variances(expression)
        weights = ratio(variance > 0, np.sqrt(variance + damping * variance.mean()))
        return cls(weights.astype(np.float32), (mean * weights).astype(np.float32))

    def __call__(self, expression: sp.csc_array) -> Scaled:
        values, limits = np.empty(expression.nnz, np.float32), self.centres + SCALE_LIMIT
        each(
            lambda part: _scale(expression.data, pointers(expression, part), self.weights[part], limits[part], values),
            gene_spans(expression),
        )
        return Scaled(
            with_values(expression, values), np.ones((expression.shape[0], 1), np.float32), self.centres[None]
        )


def scale(expression: sp.csc_array) -> Scaled:
    return Scaler.fit(expression)(expression)


@kernel
def _scale(data: np.ndarray, indptr: np.ndarray, weights: np.ndarray, limits: np.ndarray, out: np.ndarray) -> None:
    for gene in range(len(weights)):
        source, target = data[indptr[gene] : indptr[gene + 1]], out[indptr[gene] : indptr[gene + 1]]
        weight, limit = weights[gene], limits[gene]
        for at in range(len(source)):
            target[at] = min(source[at] * weight, limit)
