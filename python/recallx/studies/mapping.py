"""Give new cells the types and states of a reference."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..clustering.inputs import Tissue
from ..clustering.record import CELL_COLUMNS
from ..clustering.settings import Settings
from ..compute.threads import each, running
from ..data.counts import Counts
from ..data.groups import Keys
from ..data.ownership import check_writable, write_columns
from ..data.selection import LEAST_CELLS, Selection
from ..data.sources import find_counts
from ..errors import InputError, listing, noting_warnings, warn
from ..genes.alignment import Alignment, Catalogue
from ..io.matrices import opened
from ..preprocess.classifier import Classifier, learn
from ..preprocess.labels import at_most
from ..preprocess.variable_genes import choose_genes
from ..progress import counted, say, talking
from ..version import __version__
from .novelty import Novel, find_novel
from .reference import NEW, SUFFIX, Reference, aligned, load_reference, make_reference

FORMAT_VERSION = 1
_MOST_SAMPLED = 8000
_LEAST_WEIGHT, _USUAL_WEIGHT = 0.1, 0.5  # the share of the classifier's weight that lies on shared genes
_TOP_MARKERS = 5


@dataclass(frozen=True, repr=False)
class Mapping:
    """New cells in a reference.

    Attributes
    ----------
    labels, fine_labels, confidence
        Each cell's type or "new", its state or its group of new cells ("new.1"), and how firmly it belongs to its
        type or group, from 0 to 1. Barcodes too shallow to place have none.
    new
        One row for each group of new cells: `n_cells`, the `nearest` cluster, and the `verdict`, `n_markers` and top
        `markers` against the sample's own cells of that cluster. With under 10 of those it is "untested".
    settings, warnings
        Those of the call.
    """

    labels: pd.Series
    fine_labels: pd.Series
    confidence: pd.Series
    new: pd.DataFrame
    settings: dict[str, Any]
    warnings: list[str]

    def __repr__(self) -> str:
        placed = f"{counted(self.labels.count(), 'cell')} in {counted(self.labels.nunique(), 'cluster')}"
        return f"{placed}, of which {(self.labels == NEW).sum():,} are new, in {counted(len(self.new), 'group')}"

    def columns(self) -> dict[str, pd.Series]:
        """What goes into the cell metadata, by name."""
        return {f"{self.labels.name}{suffix}": getattr(self, name) for name, suffix in CELL_COLUMNS.items()}

    def record(self) -> dict[str, Any]:
        parts = {"new": self.new, "settings": self.settings, "warnings": np.array(self.warnings, object)}
        return {"format_version": FORMAT_VERSION, **parts}


def map_cells(
    query: Any,
    reference: Any,
    groupby: str | None = None,
    *,
    layer: str | None = None,
    batch_key: Keys = None,
    null_method: str = "ZIP",
    q: float = 0.05,
    key_added: str = "mapped_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Mapping:
    """Give the cells of `query` the types and states of a clustered or annotated reference, which is left as it is.

    Genes are matched by ID or name, and the query's batch and depth are allowed for. Groups of cells that fit no
    cluster are "new". Writes `obs[key_added]`, the columns that add "_fine" and "_confidence" to it, and
    `uns[key_added]`.

    Parameters
    ----------
    query
        Raw counts, as for `find_clusters`.
    reference
        An AnnData or its path, a result of `make_reference`, or the .safetensors file that one was saved to.
    groupby
        The reference's column of labels. By default, "recall_clusters".
    layer, batch_key
        Those of the query. Each of its batches is aligned on its own.

    The other arguments are those of `find_clusters`.

    Examples
    --------
    >>> import recallx
    >>> cells = recallx.simulate_counts(900, groups=3)
    >>> query = cells[600:].copy()
    >>> mapped = recallx.map_cells(query, cells[:600], "truth", verbose=False)
    >>> bool((mapped.labels.astype(str) == query.obs["truth"]).mean() > 0.97)
    True
    """
    settings = Settings(null_method, q, seed, batch_key=batch_key)
    with running(n_jobs, verbose), noting_warnings() as warnings, opened(query) as query:
        counts = find_counts(query, layer, least_cells=LEAST_CELLS)
        check_writable(query, [key_added], "key_added")
        check_writable(query, [key_added + suffix for suffix in CELL_COLUMNS.values()], "key_added")
        reference, counts = _on_shared_genes(_as_reference(reference, groupby, n_jobs), counts)
        tissue = Tissue.of(counts, query, settings)
        leaf, confidence, novel = _place(tissue, reference, settings)
        if (unlabelled := leaf < 0).any():
            examples = listing(counts.cells[unlabelled], 3)
            warn(f"Leaving out {counted(unlabelled.sum(), 'cell')} with too few counts to place: {examples}.")

        states = reference.states | {NEW: [f"{NEW}.{number + 1}" for number in range(len(novel))]}
        type_of = np.repeat(np.arange(len(states)), [len(own) for own in states.values()])
        labels = pd.Categorical.from_codes(np.append(type_of, -1)[leaf], list(states))
        fine = pd.Categorical.from_codes(leaf, [name for own in states.values() for name in own])
        columns = (
            pd.Series(own, counts.cells, name=key_added + suffix)
            for own, suffix in zip((labels, fine, confidence), CELL_COLUMNS.values(), strict=True)
        )
        used = {
            name: value
            for name, value in settings.record().items()
            if name in ("null_method", "q", "seed", "batch_key")
        }
        used |= {"groupby": groupby or "recall_clusters", "shared_genes": len(reference.genes), "version": __version__}
        mapping = Mapping(
            next(columns), next(columns), next(columns), _table(novel, states, fine, reference), used, warnings
        )
        write_columns(query, mapping.columns())
        query.uns[key_added] = mapping.record()
        say(f"{mapping!r}.")
        return mapping


def _as_reference(reference: Any, groupby: str | None, n_jobs: int | None) -> Reference:
    saved = isinstance(reference, str | os.PathLike) and Path(reference).suffix == SUFFIX
    if not saved and not isinstance(reference, Reference):
        try:
            return make_reference(reference, groupby or "recall_clusters", n_jobs=n_jobs, verbose=False)
        except InputError as fault:
            raise InputError(str(fault).replace("`adata`", "The reference")) from None
    if groupby is not None:
        raise InputError("This reference has its clusters already. Leave `groupby` out.")
    return load_reference(Path(reference).expanduser()) if saved else reference


def _on_shared_genes(reference: Reference, counts: Counts) -> tuple[Reference, Counts]:
    alignment = Catalogue(reference.genes, reference.symbols).align(counts.var)
    present, classifier = alignment.sources > 0, reference.by_type
    weight = np.linalg.norm(classifier.weights, axis=1) * classifier.means.std(0)
    share = weight[present[classifier.genes]].sum() / weight.sum()
    found = f"The query has {present.sum():,} of the reference's genes, which carry {share:.0%} of its signal."
    if not share >= _LEAST_WEIGHT:
        raise InputError(
            f"{found} Its names are like {listing(counts.var.index[:2])}, and the reference's like "
            f"{listing(reference.genes[:2])}. Check the species, or make the reference from the shared genes."
        )
    if share < _USUAL_WEIGHT:
        warn(f"{found} A reference made from the shared genes alone would do better.")
    shared = Alignment(np.append(present.cumsum() - 1, -1)[alignment.targets].astype(np.int32), int(present.sum()))
    reference = reference.restricted(present)
    return reference, aligned(counts, shared, reference.genes)


@dataclass(frozen=True)
class _Adapted:
    """A classifier, with the stretch and shift of each of the query's batches."""

    classifier: Classifier
    scales: np.ndarray
    shifts: np.ndarray

    @classmethod
    def to(cls, classifier: Classifier, data: Selection, cells: np.ndarray, batches: int) -> _Adapted:
        scores = classifier.scores(data, cells) if len(cells) else classifier.centres[:0]
        batch = data.batch[cells]
        fits = [classifier.alignment(scores[batch == number]) for number in (*range(batches), -1)]
        return cls(
            classifier, np.array([[scale] for scale, _ in fits], np.float32), np.array([shift for _, shift in fits])
        )

    def chances(self, data: Selection, cells: np.ndarray) -> np.ndarray:
        scores = (self.classifier.scores(data, cells) - self.shifts[data.batch[cells]]) / self.scales[data.batch[cells]]
        return self.classifier.chances(self.classifier.fits(scores))


def _place(tissue: Tissue, reference: Reference, settings: Settings) -> tuple[np.ndarray, np.ndarray, list[Novel]]:
    """Each cell's leaf and confidence. The groups of new cells are numbered after the reference's states."""
    batches, rng = len(tissue.nuisance.batch_names), np.random.default_rng(settings.seed)
    sample = tissue.read(at_most(np.flatnonzero(tissue.depths.deep), _MOST_SAMPLED, rng))
    everyone = np.arange(len(sample))
    types = _Adapted.to(reference.by_type, sample, everyone, batches).chances(sample, everyone).argmax(1)
    with talking(False):
        variable = sample.subset(genes=choose_genes(tissue.counts, sample, settings.n_top_genes))
    groups, novel = find_novel(sample, variable, types, reference.profiles, settings)
    new_number = np.full(groups.max() + 1, -1)
    new_number[[own.group for own in novel]] = np.arange(len(novel))

    # New cells would pull the alignment towards themselves.
    known = np.flatnonzero(new_number[groups] < 0)
    by_type = _Adapted.to(reference.by_type, sample, known, batches)
    by_state = {
        kind: _Adapted.to(own, sample, known[types[known] == kind], batches) for kind, own in reference.by_state.items()
    }
    by_group = learn(sample, groups)[0] if novel else None
    first_leaf = np.cumsum([0, *map(len, reference.states.values())])
    leaf, confidence = np.full(len(tissue.usable), -1), np.full(len(tissue.usable), np.nan)

    def place(chunk: Selection) -> None:
        chances = by_type.chances(chunk, np.arange(len(chunk)))
        found = chances.argmax(1)
        leaf[chunk.cells], confidence[chunk.cells] = first_leaf[found], chances.max(1)

        def sort_states(kind: int) -> None:
            cells = np.flatnonzero(found == kind)
            leaf[chunk.cells[cells]] += by_state[kind].chances(chunk, cells).argmax(1)

        each(sort_states, by_state.keys() & set(found.tolist()))
        if by_group is not None:
            chances = by_group.chances(by_group.fits(by_group.scores(chunk)))
            is_new = (number := new_number[chances.argmax(1)]) >= 0
            leaf[chunk.cells[is_new]], confidence[chunk.cells[is_new]] = (
                first_leaf[-1] + number[is_new],
                chances.max(1)[is_new],
            )

    classifiers = [reference.by_type, *reference.by_state.values(), *([by_group] if by_group else [])]
    genes = np.unique(np.concatenate([own.genes for own in classifiers]))
    for chunk in (
        [sample] if len(sample) == tissue.depths.placeable.sum() else tissue.chunks(tissue.depths.placeable, genes)
    ):
        place(chunk)
    return leaf, confidence, novel


def _table(
    novel: list[Novel], states: dict[str, list[str]], fine: pd.Categorical, reference: Reference
) -> pd.DataFrame:
    rows = []
    for name, (_, nearest, test) in zip(states[NEW], novel, strict=True):
        evidence: tuple[str, int, str] = "untested", 0, ""
        if test is not None:
            raised = np.flatnonzero((test.markers.w >= test.markers.threshold) & (test.markers.z > 0))
            top = test.genes[raised[np.argsort(-test.markers.w[raised], kind="stable")[:_TOP_MARKERS]]]
            evidence = (
                test.verdict,
                test.markers.n_markers,
                ", ".join(reference.symbols[at] or reference.genes[at] for at in top),
            )
        rows.append((name, (fine == name).sum(), list(states)[nearest], *evidence))
    kinds = {"group": str, "n_cells": int, "nearest": str, "verdict": str, "n_markers": int, "markers": str}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds).set_index("group")
