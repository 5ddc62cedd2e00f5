"""The marker functions that users call."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.groups import Keys, Nuisance, as_label, given_groups
from ..data.metadata import cell_column
from ..data.ownership import check_writable
from ..data.selection import LEAST_CELLS, Selection, SomeCells, gene_names, select
from ..data.sources import find_counts
from ..errors import InputError, check_between, check_choice, check_whole, listing, warn
from ..evidence.markers import MarkerTest, marker_tables
from ..io.matrices import opened
from ..preprocess.labels import evenly, members
from ..progress import counted, say
from .ranking import as_scanpy_table, scanpy_record

_LEAST_A_SIDE = 3
_MOST_CELLS, _LEAST_OF_A_GROUP = 200_000, 2000


def find_markers(
    adata: Any,
    groupby: str,
    group: Any,
    reference: Any = None,
    *,
    null_method: str = "ZIP",
    q: float = 0.05,
    redraw: bool = True,
    all_genes: bool = False,
    n_top_genes: int = 2000,
    layer: str | None = None,
    batch_key: Keys = None,
    sample_key: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """The genes that tell `group` from `reference`, at a false discovery rate of `q`.

    Every expressed gene is tested, on the labels as given. Knockoffs decide whether the split is more than a cut
    through noise. If it is not, no gene is selected.

    Parameters
    ----------
    groupby
        The column of `obs` with the labels.
    group, reference
        A label or a list of labels each. Without `reference`, or with "rest", all other labelled cells.
    redraw
        Ask the knockoffs, as is needed when the labels came from these counts. Turn it off for labels that did not,
        such as a sort gate.
    all_genes
        Return every tested gene, and not only the selected ones.
    n_top_genes
        How many variable genes get knockoffs.
    sample_key
        The column of donors. With it, each donor's cells are pooled and the donors are the replicates, as a comparison
        between conditions needs. The test is paired if most donors are on both sides.

    The other arguments are those of `find_clusters`.

    Returns
    -------
    A table by gene, with the raised markers first and each kind from the strongest: the calibrated evidence `W`,
    `log2_fold_change` (positive where `group` is higher), the detection rates `pct_group` and `pct_reference`, and
    `selected`. `z`, `p_value` and `p_adjusted` (Bonferroni) are the usual rank-sum test's, and are too strong for
    labels that came from these counts. With `sample_key` they are the pooled test's, adjusted by Benjamini-Hochberg.
    `attrs` has the `threshold` on `W`.

    Examples
    --------
    >>> import recallx
    >>> markers = recallx.find_markers(recallx.simulate_counts(600), "truth", "group1", "group2", verbose=False)
    >>> len(markers) > 100
    True
    """
    test = _test(null_method, q, seed, redraw, n_top_genes, batch_key, sample_key)
    with running(n_jobs, verbose), opened(adata) as adata:
        counts = find_counts(adata, layer, least_cells=LEAST_CELLS)
        given, names = given_groups(adata, groupby)

        def chosen(argument: str, labels: Any) -> np.ndarray:
            wanted = [as_label(label) for label in np.atleast_1d(np.asarray(labels, object))]
            for label in wanted:
                check_choice(argument, label, list(names))
            return np.append(names.isin(wanted), False)[given]

        first = chosen("group", group)
        rest = reference is None or (isinstance(reference, str) and reference == "rest" and "rest" not in names)
        second = ~first & (given >= 0) if rest else chosen("reference", reference)
        if (first & second).any() or min(first.sum(), second.sum()) < _LEAST_A_SIDE:
            raise InputError("`group` and `reference` must be different cells, at least 3 each. Choose other labels.")
        cells = _Labelled.read(adata, counts, np.select([first, second], [0, 1], -1), batch_key, sample_key)
        if np.bincount(cells.labels, minlength=2).min() < _LEAST_A_SIDE:
            raise InputError("`group` or `reference` has under 3 cells with any counts. Choose other labels.")
        [table] = marker_tables(cells.data, cells.labels, [0], test, cells.samples)
        table.index = gene_names(counts)[table.index].rename("gene")
        if table.attrs.get("confounded"):
            warn("The two groups lie in different batches, so their markers may be those of the batches.")
        if sample_key:
            say(f"{counted(table.attrs['n_samples'], 'sample')}, {'paired' if table.attrs['paired'] else 'unpaired'}.")
        say(f"{counted(table['selected'].sum(), 'marker')} among {counted(len(table), 'gene')}.")
        if redraw and not sample_key and not table["selected"].any():
            say("If the labels did not come from these counts, use `redraw=False`, or for conditions `sample_key`.")
        return table if all_genes else table[table["selected"]]


def find_all_markers(
    adata: Any,
    groupby: str = "recall_clusters",
    *,
    within: str | None = None,
    only_positive: bool = False,
    min_pct: float = 0.01,
    min_log2_fold_change: float = 0.1,
    null_method: str = "ZIP",
    q: float = 0.05,
    redraw: bool = True,
    n_top_genes: int = 2000,
    layer: str | None = None,
    batch_key: Keys = None,
    sample_key: str | None = None,
    key_added: str | None = "recall_markers",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """The markers of every cluster against the rest, or of every state against its siblings.

    Writes a ranking to `uns[key_added]`, for scanpy: `sc.pl.rank_genes_groups_dotplot(adata, key="recall_markers")`.

    Parameters
    ----------
    within
        A column of broader clusters. A cluster is then set against the others in its own, if it has any. For a
        column that ends in "_fine", the default is the column without that ending.
    only_positive
        Keep only raised genes.
    min_pct
        Keep only genes that are detected in this share of either side.
    min_log2_fold_change
        Keep only genes that change by this much, either way.
    key_added
        Where to write the ranking, or None.

    The other arguments are those of `find_markers`.

    Returns
    -------
    A row for each marker, with scanpy's columns: `group`, `names`, `scores`, `logfoldchanges`, `pvals`, `pvals_adj`,
    `pct_nz_group` and `pct_nz_reference`, and with `W` and the `reference`. Each cluster's raised genes come first.

    Examples
    --------
    >>> import recallx
    >>> markers = recallx.find_all_markers(recallx.simulate_counts(600, groups=3), "truth", verbose=False)
    >>> markers["group"].nunique()
    3
    """
    test = _test(null_method, q, seed, redraw, n_top_genes, batch_key, sample_key)
    check_between("min_pct", min_pct, 0, 1, or_low=True)
    check_between("min_log2_fold_change", min_log2_fold_change, 0, or_low=True)
    with running(n_jobs, verbose), opened(adata) as adata:
        counts = find_counts(adata, layer, least_cells=LEAST_CELLS)
        check_writable(adata, [] if key_added is None else [key_added], "key_added")
        given, names = given_groups(adata, groupby)
        parents = _parents(adata, groupby, within, given, names)
        cells, genes = _Labelled.read(adata, counts, given, batch_key, sample_key), gene_names(counts)
        tables = dict(sorted(_against_their_own(cells, names, parents, test), key=lambda found: found[0]))
        for table in tables.values():
            detected, change = table[["pct_group", "pct_reference"]].max(axis=1), table["log2_fold_change"]
            table["selected"] &= (detected >= min_pct) & (change.abs() >= min_log2_fold_change)
            table["selected"] &= (change * table["z"] > 0) & ((change > 0) | (not only_positive))
        named = {names[group]: table for group, table in tables.items()}
        if untested := [name for name in names if name not in named]:
            warn(f"{listing(untested)}: too few cells to test, on one side or the other.")
        if confounded := [name for name, table in named.items() if table.attrs.get("confounded")]:
            warn(f"{listing(confounded)}: each lies in batches of its own, so its markers may be those of the batches.")
        if without := [name for name, table in named.items() if not table["selected"].any()]:
            say(f"No marker passed for {listing(without)}.")
        markers = as_scanpy_table(named, genes, names)
        if key_added is not None:
            adata.uns[key_added] = scanpy_record(named, genes, groupby)
        say(f"{counted(len(markers), 'marker')} of {counted(len(named) - len(without), 'cluster')}.")
        return markers


def _test(
    null_method: str, q: float, seed: int, redraw: bool, n_top_genes: int, batch_key: Keys, sample_key: str | None
) -> MarkerTest:
    check_whole("n_top_genes", n_top_genes, 2)
    if sample_key and batch_key:
        raise InputError("With `sample_key`, batches are part of the variation between samples. Leave `batch_key` out.")
    return MarkerTest(null_method, q, seed, redraw, n_top_genes)


@dataclass(frozen=True)
class _Labelled:
    data: Selection
    labels: np.ndarray
    samples: np.ndarray | None

    @classmethod
    def read(cls, adata: Any, counts: Any, labels: np.ndarray, batch_key: Keys, sample_key: str | None) -> _Labelled:
        """The labelled cells that have counts. Of very many, an even sample of each large group."""
        share, wanted = _MOST_CELLS / np.count_nonzero(labels >= 0), np.zeros(len(labels), bool)
        for cells in members(labels + 1)[1:]:
            wanted[evenly(cells, max(int(share * len(cells)), _LEAST_OF_A_GROUP))] = True
        if (left_out := np.count_nonzero(labels >= 0) - wanted.sum()) > 0:
            say(f"Testing {counted(wanted.sum(), 'cell')}, and leaving out {left_out:,} of the large groups.")
        nuisance, samples = Nuisance.of(adata, batch_key, None, wanted), None
        if sample_key is not None:
            samples = pd.factorize(cell_column(adata, "sample_key", sample_key))[0]
            if missing := np.count_nonzero(samples[wanted] < 0):
                raise InputError(f'`sample_key` "{sample_key}" is missing for {counted(missing, "cell")}. Fill it in.')
        data = nuisance.added_to(select(SomeCells(counts, wanted), np.arange(len(counts.var))))
        if not (with_counts := np.diff(data.counts.indptr) > 0).all():
            data = data.subset(np.flatnonzero(with_counts))
        return cls(data, labels[data.cells], None if samples is None else samples[data.cells])


def _parents(adata: Any, groupby: str, within: str | None, given: np.ndarray, names: pd.Index) -> pd.Series:
    """For each cluster, the broader one that holds it, or "" for none."""
    if within is None and groupby.endswith("_fine") and groupby.removesuffix("_fine") in adata.obs.columns:
        within = groupby.removesuffix("_fine")
    if within is None:
        return pd.Series("", range(len(names)))
    codes, broad = pd.factorize(cell_column(adata, "within", within))
    met = np.unique(np.column_stack([given, codes])[(given >= 0) & (codes >= 0)], axis=0)
    if (divided := np.bincount(met[:, 0], minlength=1) > 1).any():
        raise InputError(
            f'{listing(names[np.flatnonzero(divided)], 3)} lies in several clusters of "{within}". '
            "Give as `within` a column of clusters that hold those of `groupby` whole."
        )
    parents = pd.Series([as_label(broad[code]) for code in met[:, 1]], met[:, 0])
    return parents[parents.duplicated(keep=False)].reindex(range(len(names)), fill_value="")


def _against_their_own(
    cells: _Labelled, names: pd.Index, parents: pd.Series, test: MarkerTest
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each cluster's table, against the others of its parent, or without one against all."""
    sizes = np.bincount(cells.labels, minlength=len(names))
    for parent, groups in parents.groupby(parents).groups.items():
        own = np.flatnonzero(np.isin(cells.labels, groups)) if parent else np.arange(len(cells.labels))
        wanted = [group for group in groups if min(sizes[group], len(own) - sizes[group]) >= _LEAST_A_SIDE]
        if wanted:
            data, samples = (
                cells.data.subset(own) if parent else cells.data,
                None if cells.samples is None else cells.samples[own],
            )
            for group, table in zip(wanted, marker_tables(data, cells.labels[own], wanted, test, samples), strict=True):
                table.attrs["reference"] = f"rest of {parent}" if parent else "rest"
                yield group, table
