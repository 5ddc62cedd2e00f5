"""A fitted model: its data format, its weights and its record."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..compute.rows import Rows
from ..errors import check_whole
from ..genes.identifiers import symbols_of
from . import storage
from .data_format import DataFormat
from .models.linear import Linear
from .models.network import Network
from .models.trees import Trees

KINDS = ("logistic", "svm", "lightgbm", "mlp", "autoencoder")
_DESCRIBED = ("name", "kind", "calibration", "settings", "patient_keys", *storage.TABLES)
_SEEN = ("training_cells", "training_patients", "gene_bands")
type Scorer = Linear | Trees | Network


@dataclass(frozen=True, eq=False, repr=False)
class ExpansionModel:
    """A model of clonal expansion, from `train_expansion`, `tune_expansion` or `load_model`.

    Attributes
    ----------
    name, kind
        What results call it, and one of "logistic", "svm", "lightgbm", "mlp" and "autoencoder".
    data_format
        Its genes and preprocessing.
    calibration
        The slope and intercept that turn its score into log-odds.
    settings
        The arguments of its training.
    history, metrics, trials
        The loss and validation AUROC after each epoch or tree, the metrics on the validation patients, and the trials
        of tuning. Each is empty where it does not apply.
    """

    name: str
    kind: str
    data_format: DataFormat
    scorer: Scorer
    calibration: tuple[float, float] = (1.0, 0.0)
    settings: dict[str, Any] = field(default_factory=dict)
    history: pd.DataFrame = field(default_factory=pd.DataFrame)
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    training_cells: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # this and the rest: see seen.py
    training_patients: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    patient_keys: list[list[str]] = field(default_factory=list)
    gene_bands: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))

    def __repr__(self) -> str:
        lines = [f'Expansion model "{self.name}" ({self.kind}): {self.data_format}']
        if len(self.metrics):
            overall = self.metrics.loc["overall"]
            lines.append(f"AUROC {overall['AUROC']:.3f} on {overall['cells']:,.0f} validation cells")
        return "\n".join(lines)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of all that decides a probability. Renaming, saving or converting a model keeps it."""
        steps = {name: value for name, value in self._steps().items() if name not in ("mean", "sd")}
        trees = self.scorer.text if isinstance(self.scorer, Trees) else ""
        digest = hashlib.sha256(json.dumps([self.kind, self.calibration, steps, trees]).encode())
        for values in (self.data_format.mean, self.data_format.sd, *dict(sorted(self.scorer.tensors.items())).values()):
            digest.update(np.ascontiguousarray(values))
        return digest.hexdigest()

    def _steps(self) -> dict[str, Any]:
        return {part.name: getattr(self.data_format, part.name) for part in fields(DataFormat)}

    @cached_property
    def reliance(self) -> np.ndarray:
        """How much each gene contributes to the score of the average training cell, in any one unit."""
        steps = self.data_format
        levels = steps.average_row - steps.zero_row
        return self.scorer.reliance(levels if levels.any() else np.ones_like(levels))

    def symbols_at(self, places: np.ndarray) -> list[str]:
        """The symbols of these genes, as in the training data or else as they are today."""
        steps = self.data_format
        known = symbols_of([steps.genes[at] for at in places])
        return [(steps.symbols and steps.symbols[at]) or symbol for at, symbol in zip(places, known, strict=True)]

    def probability(self, counts: Rows, library: np.ndarray | None = None) -> np.ndarray:
        """From aligned counts, which are overwritten."""
        return self.probability_of_offsets(self.data_format.offsets(counts, library))

    def probability_of_offsets(self, offsets: Rows) -> np.ndarray:
        slope, intercept = self.calibration
        return expit(slope * self.scorer.score(offsets) + intercept)

    def top_genes(self, n: int = 20) -> pd.DataFrame:
        """The `n` genes that drive the predictions most, with their `symbol` and signed `effect`.

        For linear models and networks, the effect is the change in log-odds for one standard deviation of the gene.
        For trees it is the gene's share of the gain. A positive effect points to expansion.

        Examples
        --------
        >>> import recallx
        >>> recallx.load_model("gene_sets").top_genes(3).columns.tolist()
        ['symbol', 'effect']
        """
        check_whole("n", n, 1)
        steps, effects = self.data_format, self.scorer.effects()
        if not isinstance(self.scorer, Trees):
            effects = effects * self.calibration[0] * (steps.sd > 0 if steps.zscore else steps.sd)
        top = np.argsort(-abs(effects), kind="stable")[: min(n, int(np.count_nonzero(effects)))]
        genes = pd.Index([steps.genes[at] for at in top], name="gene")
        return pd.DataFrame({"symbol": self.symbols_at(top), "effect": effects[top]}, genes)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that `load_model` and R's `LoadExpansionModel` read. It holds no pickles.

        Examples
        --------
        >>> import recallx, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     recallx.load_model("baseline").save(folder)
        ...     recallx.load_model(folder).name
        'baseline'
        """
        storage.save(self.to_files(), path, overwrite)

    def to_files(self) -> dict[str, bytes]:
        """The contents of the folder that `save` writes."""
        steps = self._steps()
        tensors = {"mean": steps.pop("mean"), "sd": steps.pop("sd")} | {name: getattr(self, name) for name in _SEEN}
        description = {name: getattr(self, name) for name in _DESCRIBED} | {"data_format": steps}
        trees = self.scorer.text if isinstance(self.scorer, Trees) else ""
        return storage.pack(storage.Parts(description, tensors | self.scorer.tensors, trees))

    @classmethod
    def from_files(cls, read: Callable[[str], bytes]) -> ExpansionModel:
        """The model whose files `read` gives by name."""
        description, tensors, trees = storage.unpack(read)
        steps = DataFormat(mean=tensors.pop("mean"), sd=tensors.pop("sd"), **description["data_format"])
        # Format 1 knew no patients, and hashed each cell over all of its genes.
        record: dict[str, Any] = {"gene_bands": np.zeros(len(steps.genes), np.int8)}
        record |= {name: description[name] for name in _DESCRIBED if name in description}
        record |= {name: tensors.pop(name) for name in _SEEN if name in tensors}
        record["calibration"] = tuple(record["calibration"])
        if len(record["gene_bands"]) not in (0, len(steps.genes)):
            raise ValueError("its bands do not match its genes")
        return cls(data_format=steps, scorer=scorer_of(description["kind"], tensors, trees, steps.zero_row), **record)


def scorer_of(kind: str, tensors: dict[str, np.ndarray], trees: str, zero_row: np.ndarray) -> Scorer:
    """Raises ValueError or KeyError unless the weights make a whole model of these genes."""
    if kind not in KINDS:
        raise ValueError(f'its kind "{kind}" is unknown')
    if not all(np.isfinite(values).all() for values in (zero_row, *tensors.values())):
        raise ValueError("some of its weights are not finite")
    if kind == "lightgbm":
        return Trees(trees, zero_row)
    if kind in ("logistic", "svm"):
        return Linear(tensors, zero_row)
    return Network(tensors, zero_row, input_norm=kind == "mlp")
