"""Log-normalisation, and scaling that leaves the matrix sparse."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..threads import each, even_spans, kernel

TARGET_SUM = 10_000
SCALE_LIMIT = 10.0


def with_values(matrix: sp.csc_array, values: np.ndarray) -> sp.csc_array:
    return sp.csc_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def log_normalize(counts: sp.csc_array, library: np.ndarray, target_sum: float = TARGET_SUM) -> sp.csc_array:
    """log1p(count / library * target_sum), cells by genes."""
    values = np.empty(counts.nnz, np.float32)

    def fill(part: slice) -> None:
        _divide(counts.data[part], counts.indices[part], library, float(target_sum), values[part])
        np.log1p(values[part], out=values[part])

    each(fill, even_spans(counts.nnz, counts.nnz))
    return with_values(counts, values)


@kernel
def _divide(counts: np.ndarray, cells: np.ndarray, library: np.ndarray, target_sum: float, out: np.ndarray) -> None:
    for at in range(len(counts)):  # dividing first keeps equal ratios, such as 1/100 and 2/200, exactly tied
        out[at] = counts[at] / library[cells[at]] * target_sum


@dataclass(frozen=True)
class Scaled:
    """The dense matrix `values - design @ effects`, cells by genes, which is never formed."""

    values: sp.csc_array
    design: np.ndarray
    effects: np.ndarray

    def without(self, nuisance: np.ndarray, keeping: np.ndarray | None = None) -> "Scaled":
        """Regress out the columns of `nuisance`, which span the constant, sparing what `keeping` explains."""
        design = nuisance if keeping is None else np.column_stack([nuisance, keeping - keeping.mean(0)])
        sums = self.values.T @ design.astype(np.float32)
        effects = np.linalg.pinv(design.T @ design, hermitian=True, rtol=1e-9)[: nuisance.shape[1]] @ sums.T
        return Scaled(self.values, nuisance.astype(np.float32), effects.astype(np.float32))

    def toarray(self) -> np.ndarray:
        return self.values.toarray() - self.design @ self.effects


def scale(expression: sp.csc_array) -> Scaled:
    """Each gene to mean 0 and variance 1, clipped above at 10. A constant gene becomes 0."""
    cells, genes = expression.shape
    values, centres = np.empty(expression.nnz, np.float32), np.zeros(genes, np.float32)
    each(
        lambda part: _scale(
            expression.data, expression.indptr[part.start : part.stop + 1], cells, values, centres[part]
        ),
        even_spans(genes, expression.nnz),
    )
    return Scaled(with_values(expression, values), np.ones((cells, 1), np.float32), centres[None])


@kernel
def _scale(data: np.ndarray, indptr: np.ndarray, cells: int, values: np.ndarray, centres: np.ndarray) -> None:
    for gene in range(len(centres)):
        source, target = data[indptr[gene] : indptr[gene + 1]], values[indptr[gene] : indptr[gene + 1]]
        total = squares = 0.0
        for value in source:
            total += value
            squares += np.float64(value) * value
        spread = squares - total * total / cells
        weight = np.sqrt((cells - 1) / spread) if spread > 1e-10 * squares else 0.0
        centres[gene] = total / cells * weight
        factor, limit = np.float32(weight), np.float32(SCALE_LIMIT + centres[gene])
        for at in range(len(source)):
            target[at] = min(source[at] * factor, limit)
