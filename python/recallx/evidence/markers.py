"""Knockoff-filtered markers of one group against another."""

import numpy as np
import pandas as pd

from ..data.selection import Selection
from ..errors import warn
from ..knockoffs.rank_sum import evidence, two_group_z
from ..preprocess.normalize import TARGET_SUM, log_normalize
from ..preprocess.ranks import rank_genes
from .calibration import Calibration
from .pair import SEVERAL_COPIES, Pair, balanced

_MOST_A_SIDE = 5000


def marker_table(
    data: Selection, first: np.ndarray, second: np.ndarray, calibration: Calibration, redraw: bool
) -> pd.DataFrame:
    """Every tested gene, strongest first."""
    from scipy.stats import false_discovery_control  # slow to import

    rng = np.random.default_rng(calibration.seed)
    pair = Pair.of(data, first, second, balanced(_MOST_A_SIDE, first, second), rng)
    if pair.confounded:
        warn("The two groups lie in different batches, so their markers may be those of the batches.")
    test = pair.knockoff_test(calibration.null_method, calibration.q, SEVERAL_COPIES, rng, redraw=redraw)
    # Knockoffs are not exactly exchangeable with genes, and the filter leaves no slack. Benjamini-Hochberg adds some.
    selected = (test.w >= test.threshold) & (false_discovery_control(10**-test.gene_evidence) <= calibration.q)

    # The descriptive columns are Seurat's, on the cells and counts as given.
    both = data.subset(np.append(first, second))
    side = np.arange(len(both.library)) < len(first)
    sides, sizes = np.column_stack([side, ~side]), np.array([len(first), len(second)])
    means = (both.counts.T @ (sides * (TARGET_SUM / both.library)[:, None]) + 1) / sizes
    detected = both.counts.sign().T @ sides.astype(np.float32) / sizes
    p = 10 ** -evidence(two_group_z(rank_genes(log_normalize(both.by_gene(), both.library)), side))
    columns = {"W": test.w, "log2_fold_change": np.log2(means[:, 0] / means[:, 1])}
    columns |= {"pct_group": detected[:, 0], "pct_reference": detected[:, 1]}
    columns |= {"p_value": p, "p_adjusted": (p * len(p)).clip(max=1), "selected": selected}
    table = pd.DataFrame(columns, data.genes.rename("gene")).sort_values("W", ascending=False, kind="stable")
    table.attrs = {"threshold": test.threshold, "confounded": pair.confounded}
    return table
