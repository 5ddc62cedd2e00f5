"""Logistic regression, the linear SVM and the built-in models: one weight for each gene."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...compute.rows import Rows


@dataclass(frozen=True)
class Linear:
    tensors: dict[str, np.ndarray]  # "weight" and "bias"
    zero_row: np.ndarray

    def __post_init__(self) -> None:
        if self.tensors["weight"].shape != self.zero_row.shape or self.tensors["bias"].shape != (1,):
            raise ValueError(f"it has {self.tensors['weight'].size} weights for {len(self.zero_row)} genes")

    @cached_property
    def _empty_score(self) -> float:
        return float((self.tensors["weight"].astype(float) * self.zero_row).sum() + self.tensors["bias"][0])

    def score(self, offsets: Rows) -> np.ndarray:
        return offsets.times(self.tensors["weight"].astype(float)) + self._empty_score

    def effects(self) -> np.ndarray:
        return self.tensors["weight"].astype(float)

    def reliance(self, levels: np.ndarray) -> np.ndarray:
        return abs(self.effects()) * levels

    def contributions(self, cells: np.ndarray, average: np.ndarray) -> np.ndarray:
        """For dense inputs, each gene's part in the score's distance from that of `average`."""
        return (cells - average) * self.tensors["weight"]
