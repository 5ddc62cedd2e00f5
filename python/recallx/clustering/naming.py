"""The names of types and states, and of any other group of cells that a result speaks of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from ..evidence.verdict import Fingerprint, fingerprint
from .outcome import Outcome


@dataclass(frozen=True)
class Given:
    """The user's own clusters."""

    codes: np.ndarray
    names: pd.Index

    def name(self, cells: np.ndarray) -> str:
        return "+".join(self.names[np.unique(self.codes[cells])])


@dataclass(frozen=True)
class Clusters:
    """Types from the largest, and within each its states from the largest. A type without states is one leaf."""

    types: list[str]
    leaves: list[str]
    type_of: np.ndarray  # for each leaf
    leaf: np.ndarray  # for each of the object's cells, or -1
    learnt: list[np.ndarray]  # for each leaf, the object's cells that it was learnt from
    renumbered: np.ndarray  # for each leaf of the outcome, its number here
    given: Given | None

    @classmethod
    def of(cls, outcome: Outcome, leaf: np.ndarray, given: Given | None) -> Clusters:
        """`leaf` is numbered as in the outcome."""
        learnt = [outcome.data.cells[state] for states in outcome.leaves for state in states]
        kind = np.repeat(np.arange(len(outcome.leaves)), [len(states) for states in outcome.leaves])
        sizes = np.bincount(leaf[leaf >= 0])
        kind = np.argsort(np.argsort(-np.bincount(kind, sizes), kind="stable"))[kind]
        order = np.lexsort((-sizes, kind))
        learnt, kind, counts = [learnt[at] for at in order], kind[order], np.bincount(kind)
        types = [str(number) for number in range(len(counts))]
        if given:
            types = [given.name(np.concatenate(own)) for own in _by_type(learnt, kind)]
        states = [
            f"{name}.{state + 1}"
            for name, count in zip(types, counts, strict=True)
            if count > 1
            for state in range(count)
        ]
        names = make_index_unique(pd.Index(types + states)).to_numpy(object)
        leaves = names[kind]
        leaves[counts[kind] > 1] = names[len(types) :]
        number = np.argsort(order)
        return cls(list(names[: len(types)]), list(leaves), kind, np.append(number, -1)[leaf], learnt, number, given)

    @cached_property
    def kind(self) -> np.ndarray:
        """Each cell's type, or -1."""
        return np.append(self.type_of, -1)[self.leaf]

    @cached_property
    def sizes(self) -> dict[str, int]:
        of_leaves = np.bincount(self.leaf[self.leaf >= 0])
        sizes = [*np.bincount(self.type_of, of_leaves).astype(int), *of_leaves]
        return dict(zip(self.types + self.leaves, sizes, strict=True))

    @cached_property
    def _names(self) -> dict[Fingerprint, str]:
        types = [np.sort(np.concatenate(own)) for own in _by_type(self.learnt, self.type_of)]
        return dict(zip(map(fingerprint, types + self.learnt), self.types + self.leaves, strict=True))

    def name(self, cells: np.ndarray) -> tuple[str, int]:
        """The name and size of a tested group: a type, a state, or some of the user's clusters."""
        if (name := self._names.get(fingerprint(cells))) is not None:
            return name, self.sizes[name]
        assert self.given
        return self.given.name(cells), int(np.isin(self.given.codes, self.given.codes[cells]).sum())


def _by_type(leaves: list[np.ndarray], type_of: np.ndarray) -> list[list[np.ndarray]]:
    return [[leaves[at] for at in np.flatnonzero(type_of == kind)] for kind in range(type_of.max() + 1)]
