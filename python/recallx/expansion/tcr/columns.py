"""The clones that scirpy, scRepertoire or the user left in the cells' metadata."""

import re
from typing import Any

import pandas as pd

from ...data.metadata import text_column
from ...errors import InputError, listing
from ...io.contigs import B_CELL_GENE
from ..annotations import find_columns, person_columns
from .clones import without_placeholders

CLONE_COLUMNS = ("clone_id", "ctstrict", "ctnt", "ctaa", "raw_clonotype_id", "clonotype_id")
_RUN_COLUMNS = ("batch", "library", "library_id", "run", "lane", "channel")
_SAMPLE_TRAITS = ("tissue", "tissue_type", "timepoint", "time_point", "condition", "treatment", "source")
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
    candidates = find_columns(adata, _RUN_COLUMNS + _SAMPLE_TRAITS) + person_columns(adata)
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
    if (clones["junctions"] != "").any() or not clones["clone"].str.fullmatch(r"clonotype\d+").all():
        return
    samples = cells["sample"] + cells["person"]
    columns = find_columns(adata, (*_RUN_COLUMNS, "orig_ident"))
    if cells["affix"].groupby(samples).nunique().max() > 1 or any(
        _varies_within(adata, name, cells, samples) for name in columns
    ):
        raise InputError(
            "A sample of `adata` seems to span several runs, whose clonotypes Cell Ranger numbers apart. Give "
            "`contigs`, or name with `sample_key` the column within which the numbers hold."
        )


def _varies_within(adata: Any, name: str, cells: pd.DataFrame, groups: pd.Series) -> bool:
    values = pd.Series(text_column(adata, "adata", name), dtype=object)[cells.index]
    return bool(values[values != ""].groupby(groups).nunique().max() > 1)
