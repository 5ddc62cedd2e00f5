"""What every kind of model trains from: the gene statistics, augmented batches, and early stopping."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...compute.rows import Rows
from ...compute.threads import spans, stream
from ...data.counts import BLOCK_CELLS
from ...progress import track
from ..annotations import soft_labels
from ..data_format import DataFormat
from ..metrics import auroc, harmonic_mean, members
from .cohort import Cohort

_LEAST_OF_EACH_CLASS = 10
_LEAST_GAIN = 5e-4


class Task:
    """One split of a cohort. `train` and `validation` index its cells.

    With `n_steps`, the fit takes just so many epochs or trees, and the validation cells decide nothing.
    """

    def __init__(
        self,
        cohort: Cohort,
        train: np.ndarray,
        validation: np.ndarray,
        settings: dict[str, Any],
        seed: int,
        n_steps: int | None = None,
    ) -> None:
        self.n_steps = n_steps
        self.cohort, self.train, self.validation, self.settings, self.seed = cohort, train, validation, settings, seed
        self.targets = cohort.labels
        if beta := settings.get("soft_loss_beta"):
            labels = np.zeros(cohort.adata.n_obs)
            labels[cohort.cells] = cohort.labels
            self.targets = soft_labels(cohort.adata, labels, beta)[cohort.cells]
        self.steps, self.correlations = self._statistics()
        labels, (cells, finest) = cohort.labels[validation], members(cohort.strata.iloc[validation])
        strata = [cells[name] for name in finest]
        strata = [own for own in strata if _LEAST_OF_EACH_CLASS <= labels[own].sum() <= len(own) - _LEAST_OF_EACH_CLASS]
        self._strata = strata if 2 * sum(map(len, strata)) > len(labels) else [cells["overall"]]

    def _statistics(self) -> tuple[DataFormat, np.ndarray]:
        """The data format, and each gene's correlation with the label, from the training cells alone."""
        cohort, labels = self.cohort, self.cohort.labels[self.train]
        options = {name: self.settings[name] for name in ("target_sum", "log", "clip") if name in self.settings}
        zeros = np.zeros(len(cohort.genes), np.float32)
        steps = DataFormat(cohort.genes, zeros, zeros, cohort.symbols, zscore=False, **options)
        no_limit = np.full(len(zeros), np.inf)
        sums = cohort.total(lambda counts, labels: steps.offsets(counts).gene_sums(no_limit, labels), self.train)
        mean, squares, with_label, _ = sums / len(labels)
        sd = np.sqrt(np.maximum(squares - mean**2, 0))
        correlations = (with_label - mean * labels.mean()) / np.where(sd > 0, sd * labels.std(), np.inf)
        statistics: dict[str, Any] = {"mean": mean.astype(np.float32), "sd": sd.astype(np.float32)}
        return replace(steps, zscore=self.settings.get("zscore", False), **statistics), correlations

    def map[R](self, function: Callable[[Rows, np.ndarray], R], cells: np.ndarray) -> Iterator[R]:
        """`function(offsets, cells)` over blocks of these cells, as prediction sees them."""
        blocks = (cells[span] for span in spans(len(cells), BLOCK_CELLS))
        return stream(lambda own: function(self.steps.offsets(self.cohort.store.read(own)), own), blocks)

    def scores(self, score: Callable[[Rows], np.ndarray], cells: np.ndarray | None = None) -> np.ndarray:
        """Of these cells, or of the validation cells."""
        return np.concatenate(list(self.map(lambda rows, _: score(rows), self.validation if cells is None else cells)))

    def batches[R](
        self, epoch: int, size: int, prepare: Callable[[Rows, np.ndarray, np.random.Generator], R]
    ) -> Iterator[R]:
        """`prepare(counts, cells, rng)` over the shuffled training cells. The seed and the epoch decide all of it."""
        rng = np.random.default_rng([self.seed, epoch])
        parts = np.array_split(rng.permutation(self.train), math.ceil(len(self.train) / size))
        jobs = ((cells, rng.spawn(1)[0]) for cells in parts)
        results = stream(lambda job: prepare(self.cohort.store.read(job[0]), *job), jobs)
        return iter(track(results, f"Epoch {epoch + 1}", len(parts)))

    def masked(self, counts: Rows, rng: np.random.Generator) -> Rows:
        """The offsets of these counts, after each has been zeroed with the chance `mask_rate`."""
        if rate := self.settings["mask_rate"]:
            draws = rng.bit_generator.random_raw(len(counts.values) // 4 + 1).view(np.uint16)
            counts.values[:] *= draws[: len(counts.values)] >= int(rate * 2**16)
        return self.steps.offsets(counts)

    def merit(self, scores: np.ndarray) -> float:
        """The harmonic mean of the strata's validation AUROCs. Telling tissues or cell types apart cannot raise it."""
        labels = self.cohort.labels[self.validation]
        return float(harmonic_mean(np.array([auroc(labels[own], scores[own]) for own in self._strata])))

    def identity(self, ignoring: tuple[str, ...] = ()) -> str:
        """The same only for the same cells, labels, split, settings and seed."""
        settings = {name: value for name, value in self.settings.items() if name not in ignoring}
        digest = hashlib.sha256(json.dumps([settings, self.seed, self.cohort.genes]).encode())
        for values in (self.cohort.fingerprints, self.targets, self.train, self.validation):
            digest.update(values.tobytes())
        return digest.hexdigest()[:16]


@dataclass
class EarlyStopping:
    """The history of a fit, and when to stop it."""

    task: Task
    rows: list[dict[str, float]]

    def record(self, loss: float, scores: np.ndarray) -> bool:
        """Add a step, and say whether it is the best so far."""
        pooled = auroc(self.task.cohort.labels[self.task.validation], scores)
        row = {"step": len(self.rows) + 1, "loss": float(loss), "AUROC": pooled, "merit": self.task.merit(scores)}
        self.rows.append(row)
        return self.best == len(self.rows)

    @property
    def best(self) -> int:
        return len(self.rows) if self.task.n_steps else int(np.argmax([row["merit"] for row in self.rows])) + 1

    def is_done(self, most: int) -> bool:
        if self.task.n_steps:
            return len(self.rows) >= self.task.n_steps
        merits, patience = [row["merit"] for row in self.rows], self.task.settings["patience"]
        stalled = len(merits) > patience and max(merits[-patience:]) < max(merits[:-patience]) + _LEAST_GAIN
        return stalled or len(merits) >= most

    def history(self) -> pd.DataFrame:
        table = pd.DataFrame(self.rows)
        return table.assign(kept=table["step"] == self.best)
