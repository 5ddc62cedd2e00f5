"""The clones that scirpy, scRepertoire or the user left in the cells' metadata."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from ...data.metadata import cell_column, text_column
from ...errors import InputError, listing
from ...io.contigs import B_CELL_GENE
from ..annotations import PERSON_NOUNS, find_columns, plain_names
from .clones import without_placeholders

CLONE_COLUMNS = ("clone_id", "ctstrict", "ctnt", "ctaa", "raw_clonotype_id", "clonotype_id")
_RUN_COLUMNS = ("batch", "library", "library_id", "run", "lane", "channel")
_SAMPLE_TRAITS = ("tissue", "tissue_type", "timepoint", "time_point", "condition", "treatment", "source")
_OF_SAMPLES = re.compile(rf"(^|_)(sample|specimen|batch|dataset|hash_id|{'|'.join(PERSON_NOUNS)})")
_CHANCE = 1e-4
_SEQUENCE_COLUMN = re.compile(r"cdr3|junction|ctnt$|ctaa$", re.IGNORECASE)
_NUCLEOTIDES, _AMINO_ACIDS = r"[ACGTN]{12,}", r"[A-Z*]{6,}"


def clones_in_columns(adata: Any, key: str | None) -> pd.DataFrame:
    """The `cell`, `clone` ID and `junctions` of each T cell that has a clone."""
    key = key or next(iter(find_columns(adata, CLONE_COLUMNS)), None)
    if key is None:
        raise InputError("`adata` has no column of clones. Give `contigs`, or name the column with `clone_key`.")
    ids = without_placeholders(pd.Series(text_column(adata, "clone_key", key), dtype=object))
    kept = ids != ""
    for name in {key, *find_columns(adata, ("ctstrict", "ctgene", "receptor_type"))}:
        values = pd.Series(text_column(adata, "adata", name), dtype="category")
        kept &= ~values.str.contains(rf"{B_CELL_GENE}|^BCR$")
    junctions, is_broken = _junctions(adata)
    kept &= ~is_broken
    if not kept.any():
        raise InputError(f'No cell has a T-cell clone in "{key}". Fill that in, or choose another with `clone_key`.')
    return pd.DataFrame({"cell": ids.index, "clone": ids, "junctions": junctions})[kept]


def _junctions(adata: Any) -> tuple[pd.Series, pd.Series]:
    """Each cell's sequences, as nucleotides if there are any; and whether all of its chains have a stop codon."""
    text = pd.Series("", range(adata.n_obs), object)
    for name in filter(_SEQUENCE_COLUMN.search, map(str, adata.obs.columns)):
        text += " " + text_column(adata, "adata", name)
    codes, distinct = pd.factorize(text)
    nucleotides, proteins, broken = [], [], []
    for value in distinct:
        sequences = set(re.findall(_AMINO_ACIDS, value))
        own = {sequence for sequence in sequences if re.fullmatch(_NUCLEOTIDES, sequence)}
        whole = {sequence for sequence in sequences - own if "*" not in sequence}
        nucleotides.append(";".join(sorted(own)))
        proteins.append(";".join(sorted(whole)))
        broken.append(bool(sequences - own) and not whole)
    best = nucleotides if any(nucleotides) else proteins
    return pd.Series(pd.Index(best, object)[codes]), pd.Series(pd.Index(broken)[codes])


def samples_from_barcodes(adata: Any, cells: pd.DataFrame) -> pd.Series:
    """Without a column of samples, the barcodes' prefixes and suffixes stand for them, if nothing says otherwise."""
    affixes = cells["affix"] + "|"
    candidates = find_columns(adata, _RUN_COLUMNS + _SAMPLE_TRAITS)
    candidates += [name for name, plain in plain_names(adata).items() if _OF_SAMPLES.search(plain)]
    columns = [name for name in candidates if _varies_within(adata, name, cells, affixes)]
    # Making repeated names unique gives a suffix to the repeats alone.
    repeats = cells["barcode"].duplicated().groupby(affixes).all().any()
    if columns or repeats:
        sign = f"the column {listing(columns[:1])} has several values" if columns else "some barcodes occur twice"
        raise InputError(
            f"`adata` seems to hold several samples, as {sign}, but no column is named sample. Clones are counted, and "
            "often numbered, within a sample. Name the column of samples with `sample_key`."
        )
    return affixes


def check_one_run_each(adata: Any, cells: pd.DataFrame, clones: pd.DataFrame) -> None:
    """Cell Ranger numbers each run's clonotypes from 1, and without sequences nothing can join or part two runs'."""
    if (clones["junctions"] != "").any():
        return
    samples, runs = clones["sample"], []
    if all(re.fullmatch(r"clonotype\d+", clone) for clone in clones["clone"].unique()):
        named = find_columns(adata, (*_RUN_COLUMNS, "orig_ident"))
        runs = [f'the column "{name}"' for name in named if _varies_within(adata, name, cells, samples)]
        if cells["affix"].groupby(samples).nunique().max() > 1:
            runs.append("the barcodes' prefixes or suffixes")
    if run := next(itertools.chain(runs, _restarting_ids(clones, _groupings(adata, cells))), None):
        raise InputError(
            f"Judging by {run}, a sample of `adata` spans several runs, whose clones are numbered apart. Give "
            "`contigs`, or name with `sample_key` the column within which the numbers hold."
        )


def _groupings(adata: Any, cells: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each way in which these cells may be divided into runs, described for a message."""
    for name in adata.obs.columns:
        if (column := cell_column(adata, "adata", name)).dtype.kind != "f":
            values = text_column(adata, "adata", name) if column.dtype == object else column
            yield f'the column "{name}"', pd.factorize(values)[0][cells.index]
    if (cells["affix"] != "").all():  # Cell Ranger sorts each run's barcodes
        barcodes = cells["barcode"].to_numpy()
        yield "the order of the barcodes", np.append(0, np.cumsum(barcodes[1:] < barcodes[:-1]))


def _restarting_ids(clones: pd.DataFrame, groupings: Iterable[tuple[str, np.ndarray]]) -> Iterator[str]:
    """The groupings, whatever their names, in each of whose groups the IDs begin again.

    Two cells of a real clone share a group at least as often as any two cells of their sample. Cells that only bear
    the same number are nearly always from different runs.
    """
    sample = pd.factorize(clones["sample"])[0]
    clone = pd.Series(sample).groupby([sample, clones["clone"].to_numpy()], sort=False).ngroup()
    place = clone.groupby(clone).cumcount().to_numpy()
    second = np.flatnonzero(place == 1)
    first, size = np.flatnonzero(place == 0)[clone[second]], np.bincount(clone)[clone[second]]
    for description, group in groupings:
        small = size <= len(pd.unique(group))  # a larger one has a real clone in some group
        if small.any():
            shares = pd.Series(group).groupby(sample).value_counts(normalize=True, sort=False)
            chance = (shares**2).groupby(level=0).sum().to_numpy()[sample[second[small]]].mean()
            if bdtr((group[first] == group[second])[small].sum(), small.sum(), min(chance, 1)) < _CHANCE:
                yield description


def _varies_within(adata: Any, name: str, cells: pd.DataFrame, groups: pd.Series) -> bool:
    values = pd.Series(text_column(adata, "adata", name), dtype=object)[cells.index]
    return bool(values[values != ""].groupby(groups).nunique().max() > 1)
