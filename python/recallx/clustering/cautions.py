"""What the user must know of a clustering that its labels do not show."""

import numpy as np
import pandas as pd

from ..errors import listing, warn
from ..evidence.verdict import LEAST_TESTED
from ..progress import counted, say
from .inputs import Tissue
from .naming import Clusters

_WHOLE_BATCH, _USUAL_SHARE = 0.95, 0.5


def caution(tissue: Tissue, clusters: Clusters, pairs: pd.DataFrame, table: pd.DataFrame) -> None:
    if clusters.given is None:
        _of_shallow_barcodes(tissue, clusters)
        _of_merged_batches(tissue, clusters)
    else:
        _of_given_clusters(clusters, pairs, table)
    if len(confounded := pairs[pairs["confounded"] & (pairs["n_markers"] > 0)]):
        merged = confounded["verdict"] == "noise"
        for own, fate in ((confounded[~merged], "kept apart"), (confounded[merged], "merged")):
            if len(own):
                warn(
                    f"{listing(own['cluster_1'] + ' / ' + own['cluster_2'], 4)}: these clusters lie in different "
                    f"batches, so counts cannot tell whether they differ by batch or by biology. They were {fate}. "
                    'See "confounded" in the table of pairs.'
                )


def _of_shallow_barcodes(tissue: Tissue, clusters: Clusters) -> None:
    unlabelled, library = clusters.leaf < 0, tissue.depths.library
    if placed := np.count_nonzero(~tissue.depths.deep & ~unlabelled):
        say(f"{counted(placed, 'shallow cell')} shaped no cluster, and joined the one that each fits best.")
    if unlabelled.any():
        reason = (
            f"at most {library[unlabelled].max():,.0f} counts, too few to place"
            if library[unlabelled].any()
            else "no counts"
        )
        examples = listing(tissue.counts.cells[unlabelled], 3)
        warn(f"Leaving out {counted(unlabelled.sum(), 'cell')} with {reason}: {examples}.")


def _of_merged_batches(tissue: Tissue, clusters: Clusters) -> None:
    """A sample of one sorted type lands on whatever is nearest, unless it has plain markers of its own."""
    if len(tissue.nuisance.batch_names) == 1:
        return
    known, names = (clusters.kind >= 0) & (tissue.nuisance.batch >= 0), tissue.nuisance.batch_names
    cells = np.zeros((len(names), len(clusters.types)))
    np.add.at(cells, (tissue.nuisance.batch[known], clusters.kind[known]), 1)
    if len(clusters.types) == 1:
        warn(
            f'The batches {listing(names, 4)} were all merged into cluster "{clusters.types[0]}". Counts cannot tell '
            "whether they differ by batch or by biology."
        )
    for name, own, others in zip(names, cells, cells.sum(0) - cells, strict=True):
        home = own.argmax()
        if (
            own[home] >= max(LEAST_TESTED, _WHOLE_BATCH * own.sum())
            and LEAST_TESTED <= others[home] < _USUAL_SHARE * others.sum()
        ):
            warn(
                f'Batch "{name}" lies almost wholly in cluster "{clusters.types[home]}", where it was merged with '
                f"{counted(others[home], 'cell')} of other batches. If it holds a related type of its own, counts "
                "cannot tell that from a batch effect."
            )


def _of_given_clusters(clusters: Clusters, pairs: pd.DataFrame, table: pd.DataFrame) -> None:
    final = pairs[pairs["final"]]
    tested = final[final["verdict"] != "untested"]
    untested = {*final["cluster_1"], *final["cluster_2"]} - {*tested["cluster_1"], *tested["cluster_2"]}
    learnt = np.bincount(clusters.type_of, [len(cells) for cells in clusters.learnt])
    if small := [
        name for name, size in zip(clusters.types, learnt, strict=True) if name in untested and size < LEAST_TESTED
    ]:
        warn(f"{listing(small)}: too few cells to test (under {LEAST_TESTED} of usable depth), so left as given.")
    if len(hiding := table.loc[table["level"] == "state", "type"].unique()):
        warn(f'{listing(hiding)}: each hides distinct groups. The column that ends in "_fine" has them.')
