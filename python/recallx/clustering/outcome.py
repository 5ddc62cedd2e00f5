"""What a strategy hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.selection import Selection
from ..evidence.verdict import Comparison
from .confirm import Split


@dataclass(frozen=True)
class Outcome:
    data: Selection  # the cells that were learnt from, with every gene that is held
    leaves: list[list[np.ndarray]]  # for each type, each of its states' places in `data`
    splits: list[Split]  # each after those above it
    comparisons: list[Comparison]
    history: pd.DataFrame
    facts: dict[str, Any]
    movable: bool = False  # whether a cell that plainly fits another type may join it


def history_of(steps: dict[str, int]) -> pd.DataFrame:
    return pd.DataFrame({"step": list(steps), "n_clusters": list(steps.values())})
