"""What a strategy hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import listing, warn
from ..evidence.verdict import Fingerprint, PairTester, fingerprint
from ..knockoffs.filter import Filtered
from ..preprocess.labels import members
from .agglomerate import Tried


@dataclass(frozen=True)
class Outcome:
    """What a strategy hands back. `tests` has an entry for each row of `pairs`."""

    labels: np.ndarray
    pairs: pd.DataFrame
    tests: list[Filtered]
    history: pd.DataFrame
    facts: dict[str, Any]
    names: list[str] | None = None


def tested_outcome(
    labels: np.ndarray,
    names: list[str],
    name_other: Callable[[np.ndarray], str],
    tester: PairTester,
    tried: Tried,
    steps: list[tuple[str, int]],
    facts: dict,
) -> Outcome:
    final = {fingerprint(cells): name for cells, name in zip(members(labels), names, strict=True)}
    known: dict[Fingerprint, str] = dict(final)
    comparisons, rows = [tester.done[key] for key in dict.fromkeys(tried) if key in tester.done], []
    for test in comparisons:
        prints = [fingerprint(cells) for cells in test.groups]
        for cells, key in zip(test.groups, prints, strict=True):
            known[key] = known.get(key) or name_other(cells)
        measures = test.verdict, test.gap.separation, test.gap.valley, test.confounded, set(prints) <= final.keys()
        rows.append([*map(known.get, prints), *map(len, test.groups), *measures])
    types = {"cluster_1": str, "cluster_2": str, "size_1": int, "size_2": int, "verdict": str}
    types |= {"separation": float, "valley": float, "confounded": bool, "final": bool}
    pairs = pd.DataFrame(rows, columns=list(types)).astype(types)
    flagged = pairs[pairs["confounded"] & np.array([test.markers.n_markers > 0 for test in comparisons], bool)]
    if len(flagged):
        warn(
            f"{listing(flagged['cluster_1'] + ' / ' + flagged['cluster_2'], 4)}: these cells lie in different batches, "
            "so counts cannot tell whether they differ by batch or by biology. They were kept apart only where a gap "
            'survived the alignment of batches. See "confounded" in the table of pairs.'
        )
    history = pd.DataFrame(steps, columns=["step", "n_clusters"])
    return Outcome(labels, pairs, [test.markers for test in comparisons], history, facts, names)
