"""Logistic regression and the linear SVM, by regularised dual averaging (Xiao 2010).

With more genes than cells, the penalty decides the result. Sixteen penalties are fitted side by side, for about the
price of one, and the validation patients choose among them.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ...compute.rows import Rows
from ...compute.simd import WIDTH, zeros
from ...compute.sparse import gather_products, scatter_products
from ...compute.threads import kernel, spans
from ..models.linear import Linear
from .task import EarlyStopping, Task

_L1, _L2 = (0, 0.7, 1.4, 2.5), (0.01, 0.1, 0.5, 2.5)  # in the units that `_Fit` derives from the data
_CURVATURE = 0.25  # the most that either loss has
_READ_AT_ONCE = 512
_LEAST_STEPS = 64  # in an epoch. A small cohort is passed over several times.


def logistic_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss and its slope."""
    return np.logaddexp(0, scores) - targets * scores, expit(scores) - targets


def squared_hinge_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a margin of 2 and a factor of 1/8, it has the logistic loss's slope and curvature at zero."""
    short, over = np.maximum(2 - scores, 0), np.maximum(2 + scores, 0)
    return (targets * short**2 + (1 - targets) * over**2) / 8, ((1 - targets) * over - targets * short) / 4


def fit(task: Task, kind: str) -> tuple[Linear, pd.DataFrame]:
    fits, stopping, size = _Fit(task, kind), EarlyStopping(task, []), task.settings["batch_size"]
    passes = math.ceil(_LEAST_STEPS * min(size, len(task.train)) / len(task.train))
    while not stopping.is_done(task.settings["epochs"]):
        weights, bias, loss = fits.run(range(len(stopping.rows) * passes, (len(stopping.rows) + 1) * passes))
        scores = task.scores(partial(_scores, weights)) + bias
        lane = int(np.argmax([task.merit(column) for column in scores.T]))
        if stopping.record(loss[lane], scores[:, lane]):
            weight = weights[:, lane].copy()
            tensors = {"weight": weight, "bias": np.array([bias[lane] - weight.astype(float) @ task.steps.zero_row])}
        stopping.rows[-1] |= {"l1": float(fits.l1[lane]), "l2": float(fits.l2[lane])}
    return Linear(tensors, task.steps.zero_row), stopping.history()


class _Fit:
    """The weights act on offsets less their `centre`, which leaves the bias independent of them."""

    def __init__(self, task: Task, kind: str) -> None:
        self.task, self.loss = task, logistic_loss if kind == "logistic" else squared_hinge_loss
        genes, cells, settings = len(task.steps.genes), len(task.train), task.settings
        rng = np.random.default_rng(task.seed)
        sample = task.steps.offsets(task.cohort.store.read(rng.permutation(task.train)[:_READ_AT_ONCE])).matrix(genes)
        self.centre = sample.mean(0, dtype=float).astype(np.float32)
        variance = (np.square(sample.data).sum(dtype=float) / sample.shape[0] - np.square(self.centre).sum()) or 1
        steepest = _top_variance(sample, self.centre, rng) + variance / min(settings["batch_size"], cells)
        self.rate = 1 / (_CURVATURE * steepest)
        # The noise in a gene's mean gradient, and the ridge of a prior under which scores have unit variance.
        noise = task.targets[task.train].std() * np.sqrt(variance / (np.count_nonzero(task.steps.sd) or 1) / cells)
        l1 = np.repeat(_L1, len(_L2)) * noise if settings["l1"] is None else np.full(WIDTH, settings["l1"])
        l2 = np.tile(_L2, len(_L1)) * variance / cells if settings["l2"] is None else np.full(WIDTH, settings["l2"])
        self.l1, self.l2, self.steps = l1.astype(np.float32), l2.astype(np.float32), 0
        self.weights, self.gradients = zeros(2, genes, WIDTH)
        self.squares, self.at_centre = np.zeros((2, WIDTH), np.float32)
        share = task.targets[task.train].mean()
        self.bias = np.full(WIDTH, np.log(share / (1 - share)), np.float32)

    def run(self, passes: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, the bias for plain offsets and the loss, each averaged over these passes."""
        task, size = self.task, self.task.settings["batch_size"]
        summed, bias, loss, before = np.zeros_like(self.weights), np.zeros(WIDTH), np.zeros(WIDTH), self.steps
        for number in passes:
            chunks = task.batches(
                number, max(_READ_AT_ONCE, size), lambda rows, cells, rng: (task.masked(rows, rng), cells, rng)
            )
            for rows, cells, rng in chunks:
                n_batches = math.ceil(len(cells) / size)
                for batch in spans(len(cells), math.ceil(len(cells) / n_batches)):
                    own = rows._replace(starts=rows.starts[batch.start : batch.stop + 1])
                    loss += self._step(own, task.targets[cells[batch], None], rng, summed)
                    bias += self.bias - self.at_centre
        steps = self.steps - before
        return summed / np.float32(steps), bias / steps, loss / steps

    def _step(self, rows: Rows, targets: np.ndarray, rng: np.random.Generator, summed: np.ndarray) -> np.ndarray:
        scores = gather_products(*rows, self.weights) + (self.bias - self.at_centre)
        # Noise in the genes reaches a score as one Gaussian, whose spread is its sd times the length of the weights.
        noise = self.task.settings["noise_sd"] * rng.standard_normal((rows.cells, 1))
        length = np.sqrt(self.squares)
        loss, slopes = self.loss(scores + noise * length, targets)
        slopes = (slopes / rows.cells).astype(np.float32)
        scatter_products(*rows, slopes, self.gradients)
        self.steps += 1
        self.bias -= min(self.rate * 10, 1) * slopes.sum(0)
        shrink = ((slopes * noise).sum(0) / np.maximum(length, 1e-12)).astype(np.float32)
        penalties = self.steps * self.l1, 1 / (np.float32(1 / self.rate) + self.steps * self.l2)
        self.at_centre, self.squares = _solve(
            self.gradients, slopes.sum(0), shrink, self.centre, *penalties, self.weights, summed
        )
        return loss.mean(0)


def _scores(weights: np.ndarray, rows: Rows) -> np.ndarray:
    return gather_products(*rows, weights)


def _top_variance(sample: Any, centre: np.ndarray, rng: np.random.Generator) -> float:
    """Along the first principal component, by power iteration."""
    cells = rng.standard_normal(sample.shape[0], np.float32)
    for _ in range(10):
        cells /= np.linalg.norm(cells) or 1
        genes = sample.T @ cells - centre * cells.sum()
        cells = sample @ genes - centre @ genes
    return float(np.linalg.norm(cells)) / len(cells)


@kernel
def _solve(
    gradients: np.ndarray,
    slope: np.ndarray,
    shrink: np.ndarray,
    centre: np.ndarray,
    threshold: np.ndarray,
    scale: np.ndarray,
    weights: np.ndarray,
    summed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the gradient's dense terms, and set the weights. Returns their product with `centre`, and their squares."""
    at_centre, squares = np.zeros(len(slope), np.float32), np.zeros(len(slope), np.float32)
    for gene in range(len(centre)):
        own = centre[gene]
        for lane in range(len(slope)):
            total = gradients[gene, lane] - own * slope[lane] + shrink[lane] * weights[gene, lane]
            weight = (min(max(total, -threshold[lane]), threshold[lane]) - total) * scale[lane]
            gradients[gene, lane], weights[gene, lane] = total, weight
            summed[gene, lane] += weight
            at_centre[lane] += own * weight
            squares[lane] += weight * weight
    return at_centre, squares
