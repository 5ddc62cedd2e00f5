"""What is needed to place new cells in a reference: classifiers and pooled profiles, and no cell's counts."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy
import scipy.sparse as sp

from ..clustering.inputs import Tissue
from ..clustering.settings import Settings
from ..compute.threads import each, running
from ..data.counts import Counts
from ..data.groups import given_groups
from ..data.selection import LEAST_CELLS
from ..data.sources import find_counts
from ..errors import InputError
from ..genes.alignment import Alignment, Catalogue, genes_of
from ..io.atomic import replacing
from ..io.matrices import opened
from ..preprocess.classifier import Classifier, learn
from ..preprocess.labels import evenly, members
from ..preprocess.profiles import Profiles
from ..progress import counted
from ..version import __version__

FORMAT, FORMAT_VERSION, SUFFIX = "recallx reference", 1, ".safetensors"
NEW = "new"
_MOST_OF_A_GROUP = 500


@dataclass(frozen=True, repr=False)
class Reference:
    """A clustered or annotated object, reduced to what `map_cells` needs. It comes from `make_reference`."""

    genes: list[str]
    symbols: list[str]
    states: dict[str, list[str]]  # for each type, or only its own name
    profiles: Profiles
    by_type: Classifier
    by_state: dict[int, Classifier]

    def __repr__(self) -> str:
        return f"A reference of {counted(len(self.states), 'cluster')} and {counted(len(self.genes), 'gene')}"

    def restricted(self, present: np.ndarray) -> Reference:
        """To the genes that another object has too."""
        pools = self.profiles.of_genes(present)
        share = float(pools.library.sum() / self.profiles.library.sum())
        genes, symbols = (np.array(names, object)[present].tolist() for names in (self.genes, self.symbols))
        by_state = {kind: own.restricted(present, share) for kind, own in self.by_state.items()}
        return Reference(genes, symbols, self.states, pools, self.by_type.restricted(present, share), by_state)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """To one .safetensors file, which `map_cells` takes as its `reference`."""
        path = Path(path).expanduser()
        if path.suffix != SUFFIX or not path.parent.is_dir():
            raise InputError(f'`path` is "{path}". Give a name that ends in {SUFFIX}, in a folder that exists.')
        if path.exists() and not overwrite:
            raise InputError(f'"{path}" exists. Give another `path`, or use `overwrite=True`.')
        parts = {"profiles": self.profiles, "types": self.by_type} | {
            str(kind): own for kind, own in self.by_state.items()
        }
        tensors = {
            f"{name}.{field}": np.array(array, order="C")
            for name, part in parts.items()
            for field, array in vars(part).items()
        }
        about = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
        about |= {"genes": self.genes, "symbols": self.symbols, "states": self.states}
        with replacing(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(tensors, {"recallx": json.dumps(about)}))


def load_reference(path: Path) -> Reference:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {})["recallx"])
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"The reference was saved by recallx {about['written_by']}. Upgrade recallx to open it."
                )

            def part(name: str, kind: Any) -> Any:
                return kind(*(file.get_tensor(f"{name}.{field.name}") for field in fields(kind)))

            by_state = {
                at: part(str(at), Classifier) for at, own in enumerate(about["states"].values()) if len(own) > 1
            }
            parts = part("profiles", Profiles), part("types", Classifier), by_state
            return Reference(about["genes"], about["symbols"], about["states"], *parts)
    except (OSError, KeyError, json.JSONDecodeError, safetensors.SafetensorError) as fault:
        raise InputError(
            f'"{path}" cannot be read as a reference ({fault}). Save it again with `make_reference`.'
        ) from None


def make_reference(
    adata: Any,
    groupby: str = "recall_clusters",
    *,
    layer: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Reference:
    """Learn the clusters in `obs[groupby]`, and their states if there is a column that adds "_fine" to that name.

    The result serves `map_cells` for any number of samples, and its `save(path)` stores it without any cell's counts.

    Examples
    --------
    >>> import recallx
    >>> recallx.make_reference(recallx.simulate_counts(300, 500), "truth", verbose=False)
    A reference of 3 clusters and 500 genes
    """
    with running(n_jobs, verbose), opened(adata) as adata:
        counts = find_counts(adata, layer, least_cells=LEAST_CELLS)
        kind, types = given_groups(adata, groupby)
        fine, states = (
            given_groups(adata, f"{groupby}_fine") if f"{groupby}_fine" in adata.obs.columns else (kind, types)
        )
        if NEW in types or len(types) < 2:
            fault = f'a cluster named "{NEW}", which mapping keeps for other cells. Rename it'
            raise InputError(f'`groupby` "{groupby}" has {fault if NEW in types else "one cluster. Give two or more"}.')
        genes, symbols = genes_of(counts.var)
        tissue = Tissue.of(
            aligned(counts, Catalogue(genes, symbols).align(counts.var), genes), adata, Settings("ZIP", 0.05, 0)
        )
        leaf = np.where((kind >= 0) & (fine >= 0) & (tissue.depths.library > 0), kind * len(states) + fine, -1)
        leaves, codes = np.unique(leaf[leaf >= 0], return_inverse=True)
        groups = [np.flatnonzero(leaf >= 0)[own] for own in members(codes)]
        deep = [cells[tissue.depths.deep[cells]] for cells in groups]
        data = tissue.read(
            np.concatenate(
                [evenly(own if len(own) else cells, _MOST_OF_A_GROUP) for own, cells in zip(deep, groups, strict=True)]
            )
        )
        own_leaf, sizes = np.searchsorted(leaves, leaf[data.cells]), np.bincount(codes)
        kinds, type_of = np.unique(leaves // len(states), return_inverse=True)
        if len(np.unique(leaves % len(states))) < len(leaves):
            raise InputError(
                f'Some state of "{groupby}_fine" lies in several clusters of "{groupby}". Remove that column.'
            )

        def classifier(labels: np.ndarray, cells: np.ndarray, sizes: np.ndarray) -> Classifier:
            return replace(learn(data, labels, cells)[0], shares=sizes / sizes.sum())

        def of_states(own: np.ndarray) -> Classifier:
            cells = np.flatnonzero(np.isin(own_leaf, own))
            return classifier(own_leaf[cells] - own[0], cells, sizes[own])

        divided = {at: own for at, own in enumerate(members(type_of)) if len(own) > 1}
        return Reference(
            genes,
            symbols,
            {types[kinds[at]]: list(states[leaves[own] % len(states)]) for at, own in enumerate(members(type_of))},
            Profiles.of(data, members(own_leaf)).standing_for(sizes).joined(type_of),
            classifier(type_of[own_leaf], np.arange(len(data)), np.bincount(type_of, sizes)),
            dict(zip(divided, each(of_states, divided.values()), strict=True)),
        )


@dataclass(frozen=True, kw_only=True)
class _Aligned(Counts):
    alignment: Alignment
    original: Counts

    def map_blocks[R](self, function: Callable[[sp.csr_array, slice], R], task: str) -> Iterator[tuple[slice, R]]:
        alignment = self.alignment
        return self.original.map_blocks(
            lambda block, rows: function(alignment.apply(block).matrix(alignment.width), rows), task
        )


def aligned(counts: Counts, alignment: Alignment, genes: list[str]) -> Counts:
    """The counts by other genes, which are put in place as each block is read."""
    changed = {"var": pd.DataFrame(index=pd.Index(genes, dtype=str)), "variable": np.zeros(len(genes), bool)}
    return _Aligned(
        **{field.name: getattr(counts, field.name) for field in fields(counts)} | changed,
        alignment=alignment,
        original=counts,
    )
