"""The genes that tell each group of cells from the others, on the labels as given."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..compute.threads import each
from ..data.selection import Selection
from ..knockoffs.rank_sum import against_rest_z, evidence
from ..preprocess.labels import members, numbered
from ..preprocess.normalize import TARGET_SUM, log_normalize
from ..preprocess.profiles import Profiles
from ..preprocess.ranks import rank_genes
from .calibration import Calibration
from .pair import is_confounded
from .pseudobulk import pseudobulk_test
from .rates import by_batch, rate_z
from .support import Support, support_for


@dataclass(frozen=True)
class MarkerTest(Calibration):
    redraw: bool
    n_top_genes: int


def marker_tables(
    data: Selection, labels: np.ndarray, wanted: Iterable[int], test: MarkerTest, samples: np.ndarray | None = None
) -> list[pd.DataFrame]:
    """For each wanted group, a row for each expressed gene, indexed by its place in the object.

    With each cell's sample, samples are the replicates.
    """
    groups, batch = members(labels), numbered(data.batch)
    everyone = Profiles.of(data, members(batch))
    expressed = everyone.counts.any(0)
    ranks = (
        None
        if samples is not None
        else against_rest_z(rank_genes(log_normalize(data.by_gene(), data.library)), labels, len(groups))
    )

    def table(group: int) -> pd.DataFrame:
        first, second = groups[group], np.flatnonzero(labels != group)
        pools = (own := by_batch(data, first, batch)), everyone - own
        pooled = [pool.joined(np.zeros(len(pool), int)) for pool in pools]
        if ranks is None:
            assert samples is not None
            bulk = pseudobulk_test(data, first, second, samples)
            plain, z, change, real = bulk.z, bulk.z, bulk.log2_fold_change, True
            facts = {"paired": bulk.paired, "n_samples": bulk.n_samples}
        else:
            confounded = is_confounded(batch, labels == group)
            sides = pooled if confounded else pools
            plain, rates = ranks[group], rate_z(sides[0], sides[1], data.library)
            support = support_for(data, first, second, test, test.n_top_genes) if test.redraw else Support(True)
            # Ranks are moved by depth and batch, and rates by a few outlying cells, so a marker needs both.
            z = (
                np.minimum(np.abs(plain), np.abs(rates))
                * (plain * rates > 0)
                * support.upholds(plain)
                / support.inflation
            )
            means = [(pool.relative[0] * TARGET_SUM + 1) / pool.cells[0] for pool in pooled]  # as in Seurat 5
            change, real, facts = np.log2(means[0] / means[1]), support.real, {"confounded": confounded}
        w, p = evidence(z[expressed]), 10 ** -evidence(plain[expressed])
        threshold = _threshold(w, test.q) if real else np.inf
        columns = {"W": w, "z": plain[expressed], "log2_fold_change": change[expressed].astype(float)}
        columns |= {"pct_group": pooled[0].detection[0, expressed], "pct_reference": pooled[1].detection[0, expressed]}
        columns |= {"p_value": p, "p_adjusted": _adjusted(p, bonferroni=samples is None), "selected": w >= threshold}
        found = pd.DataFrame(columns, data.genes[expressed]).astype({"pct_group": float, "pct_reference": float})
        raised = (found["z"] > 0) & (found["log2_fold_change"] > 0)
        found = found.iloc[np.lexsort((-found["z"].abs(), ~raised, ~found["selected"]))]
        found.attrs = {"threshold": threshold} | facts
        return found

    return each(table, wanted)


def _threshold(w: np.ndarray, q: float) -> float:
    """Benjamini and Hochberg's, on -log10 p."""
    falling = np.sort(w)[::-1]
    passing = falling[falling >= -np.log10(q * np.arange(1, len(w) + 1) / len(w))]
    return float(passing[-1]) if len(passing) else np.inf


def _adjusted(p: np.ndarray, bonferroni: bool) -> np.ndarray:
    """As Seurat does for cells, and as is usual for samples."""
    if bonferroni:
        return (p * len(p)).clip(max=1)
    from scipy.stats import false_discovery_control  # slow to import

    return false_discovery_control(p.clip(max=1))
