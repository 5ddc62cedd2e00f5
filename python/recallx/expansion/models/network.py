"""The MLP, and the autoencoder's encoder and classifier: a chain of layers that ends in one score.

Layer i has "i.weight" (inputs by outputs) and "i.bias". One that also has "i.gain" and "i.shift" goes on through
LayerNorm and GELU. An MLP first standardises each cell across its genes.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from ...compute.banded import Banded, as_panels, from_panels
from ...compute.rows import Rows
from ...compute.threads import kernel

NORM_EPSILON = 1e-5
# erf(x) = 1 - p(x)^-16 within 3e-7 (Abramowitz and Stegun, 7.1.28). Unlike the C library's erf, it is vectorised.
_ERF = (0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1.0)


class Network:
    def __init__(self, tensors: dict[str, np.ndarray], zero_row: np.ndarray, *, input_norm: bool) -> None:
        self.tensors, self._zero_row, self._input_norm = tensors, zero_row, input_norm
        self._depth, width = sum(name.endswith(".weight") for name in tensors), len(zero_row)
        for layer in range(self._depth):
            inputs, outputs = tensors[f"{layer}.weight"].shape
            vectors = ("bias", "gain", "shift") if f"{layer}.gain" in tensors else ("bias",)
            if inputs != width or any(tensors[f"{layer}.{name}"].shape != (outputs,) for name in vectors):
                raise ValueError(f"its layer {layer + 1} does not fit the {width} values before it")
            width = outputs
        if width != 1:
            raise ValueError("its layers do not end in one score")
        self._panels = as_panels(tensors["0.weight"])
        self._constants = np.einsum("kg,gh->kh", constant_rows(zero_row).astype(float), tensors["0.weight"])

    def score(self, offsets: Rows) -> np.ndarray:
        products = Banded(offsets, len(self._zero_row)).times(self._panels)
        moments = cell_moments(offsets, self._zero_row) if self._input_norm else None
        products = from_panels(products, self._constants.shape[1])
        return self._after(first_product(products, self._constants.astype(np.float32), moments))

    def _after(self, hidden: np.ndarray) -> np.ndarray:
        """The score, from the first layer's product."""
        for layer in range(self._depth):
            hidden = (hidden @ self.tensors[f"{layer}.weight"] if layer else hidden) + self.tensors[f"{layer}.bias"]
            if f"{layer}.gain" in self.tensors:
                _norm_and_gelu(hidden, self.tensors[f"{layer}.gain"], self.tensors[f"{layer}.shift"])
        return hidden[:, 0].astype(float)

    def effects(self) -> np.ndarray:
        """The score's slope in each gene, averaged over cells with random z-scores."""
        weight = self.tensors["0.weight"]
        cells = np.random.default_rng(0).standard_normal((32, len(weight)), np.float32) @ weight
        step = np.float32(0.05 * cells.std())
        steps = step * np.eye(weight.shape[1], dtype=np.float32)
        slopes = [self._after(cell + steps) - self._after(cell - steps) for cell in cells]
        return weight @ np.mean(slopes, axis=0) / (2 * step)

    def reliance(self, levels: np.ndarray) -> np.ndarray:
        weight = self.tensors["0.weight"]
        return np.sqrt(np.einsum("gh,gh->g", weight, weight)) * levels

    def contributions(self, cells: np.ndarray, average: np.ndarray) -> np.ndarray:
        """For dense inputs, each gene's part in the score's distance from that of `average`, as in DeepLIFT.

        This is backpropagation with each layer's slope taken between the two inputs, so the parts add up exactly
        (Shrikumar 2017).
        """
        inputs = np.vstack([average, cells])
        if self._input_norm:  # it has no scale at the average cell, so the genes are taken after it
            inputs = _standardised(inputs)[0]
        hidden, passed = (inputs @ self.tensors["0.weight"]).astype(float), {}
        for layer in range(self._depth):
            hidden = (hidden @ self.tensors[f"{layer}.weight"] if layer else hidden) + self.tensors[f"{layer}.bias"]
            if (gain := self.tensors.get(f"{layer}.gain")) is not None:
                normed, sd = _standardised(hidden)
                before = normed * gain + self.tensors[f"{layer}.shift"]
                hidden, change = before * ndtr(before), before - before[0]
                secant = np.divide(hidden - hidden[0], change, out=ndtr(before), where=abs(change) > 1e-9)
                passed[layer] = normed, sd, gain * secant
        slopes = np.ones_like(hidden)
        for layer in reversed(range(self._depth)):
            if layer in passed:
                normed, sd, secant = passed[layer]
                slopes = slopes * secant / sd
                midway = (normed * sd + normed[0] * sd[0]) / (sd + sd[0])  # the secant of the standard deviation
                slopes -= slopes.mean(1, keepdims=True) + midway * (slopes * normed[0]).mean(1, keepdims=True)
            slopes = slopes.astype(np.float32) @ self.tensors[f"{layer}.weight"].T
        return ((inputs - inputs[0]) * slopes)[1:]


def _standardised(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as LayerNorm leaves it, and its standard deviation."""
    sd = np.sqrt(rows.var(1, keepdims=True) + NORM_EPSILON)
    return (rows - rows.mean(1, keepdims=True)) / sd, sd


def constant_rows(zero_row: np.ndarray) -> np.ndarray:
    return np.stack([zero_row, np.ones_like(zero_row)])


def first_product(products: Any, constants: Any, moments: Any) -> Any:
    """The dense input times the weights, from their products with the offsets and with `constant_rows`.

    The arguments are all arrays or all tensors. `moments` standardise each cell.
    """
    dense = products + constants[0]
    return dense if moments is None else (dense - moments[:, :1] * constants[1]) / moments[:, 1:]


def cell_moments(offsets: Rows, zero_row: np.ndarray) -> np.ndarray:
    """The mean and standard deviation of each cell's dense row."""
    zeros = zero_row.astype(float)
    sums, squares = (_added_by_offsets(*offsets, zeros) + np.array([zeros.sum(), (zeros**2).sum()])).T / len(zeros)
    return np.column_stack([sums, np.sqrt(np.maximum(squares - sums**2, 0) + NORM_EPSILON)]).astype(np.float32)


@kernel
def _added_by_offsets(offsets: np.ndarray, genes: np.ndarray, starts: np.ndarray, zero_row: np.ndarray) -> np.ndarray:
    added = np.empty((len(starts) - 1, 2))
    for cell in range(len(added)):
        total = squares = 0.0
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            total += offsets[at]
            squares += offsets[at] * (offsets[at] + 2 * zero_row[genes[at]])
        added[cell] = total, squares
    return added


@kernel
def _norm_and_gelu(hidden: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> None:
    for cell in range(len(hidden)):
        row, total, squares = hidden[cell], 0.0, 0.0
        for value in row:
            total, squares = total + value, squares + np.float64(value) ** 2
        mean = total / len(row)
        scale = 1 / np.sqrt(max(squares / len(row) - mean**2, 0) + NORM_EPSILON)
        for at in range(len(row)):
            x = (row[at] - mean) * scale * gain[at] + shift[at]
            u = abs(x) * 0.5**0.5
            p = (((((_ERF[0] * u + _ERF[1]) * u + _ERF[2]) * u + _ERF[3]) * u + _ERF[4]) * u + _ERF[5]) * u + _ERF[6]
            row[at] = (x + abs(x) * (1 - 1 / p**16)) / 2
