"""Verdicts on the user's own clusters."""

import numpy as np
import pandas as pd

from ...data.selection import Selection
from ...evidence.verdict import PairTester
from ...preprocess.labels import members
from ..agglomerate import confirm
from ..outcome import Outcome, tested_outcome
from ..proposal import embed_all
from ..settings import Settings


def check_given(data: Selection, given: np.ndarray, names: pd.Index, settings: Settings) -> Outcome:
    """Merge the user's own clusters by the same verdicts. Merged clusters are named like "1+4"."""
    embedded = embed_all(data, settings.columns, np.random.default_rng(settings.seed))
    tester = PairTester(data, settings, embedded.points)
    labels, tried = confirm(given, embedded, tester, settings.keep_gradients)

    def name(cells: np.ndarray) -> str:
        return "+".join(names[np.unique(given[cells])])

    steps = [("given", len(np.unique(given))), ("confirmed", labels.max() + 1)]
    return tested_outcome(labels, [name(cells) for cells in members(labels)], name, tester, tried, steps, {})
