"""Tables of T-cell receptor contigs, from Cell Ranger or in the AIRR format."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError, listing
from .tables import read_table
from .text import FALSE, TRUE, as_text

_NAMES = {
    "barcode": ("barcode", "cell_id"),
    "clone": ("raw_clonotype_id", "clone_id", "clonotype_id", "ctstrict"),
    "chain": ("chain", "locus"),
    "junction": ("cdr3_nt", "junction", "junction_aa", "cdr3", "cdr3_aa"),
    "sample": ("sample", "sample_id"),
    "v_gene": ("v_gene", "v_call"),
}
B_CELL_GENE = r"(?i)(?:^|[^a-z])IG[HKL](?:[VDJC:]|$)"
_FLAGS = ("is_cell", "high_confidence", "productive")
_AMINO_ACIDS = ("junction_aa", "cdr3_aa", "cdr3")
_STOP_IN_FRAME = r"TG[TC](?:[ACGTN]{3})*(?:TAA|TAG|TGA)"  # a junction begins with the codon of its cysteine
_FILES = ("filtered_contig_annotations.csv*", "airr_rearrangement.tsv*")


def read_contigs(source: Any) -> pd.DataFrame:
    """The TCR contigs of a table, a file or a Cell Ranger folder.

    The columns are `barcode`, `sample`, `chain`, `junction` and `clone`, with "" for what the table lacks. Contigs
    that are not from a cell, not confident, not productive or from a B-cell receptor are left out. A junction with a
    stop codon or a frameshift is not productive.
    """
    if isinstance(source, pd.DataFrame):
        table, name = source.reset_index(drop=True), "The table in `contigs`"
    elif isinstance(source, str | os.PathLike):
        table, name = read_table(_file_in(Path(source)), header_hint=_NAMES["barcode"]), f'"{source}"'
    else:
        raise InputError(f"`contigs` holds a {type(source).__name__}. Give files or tables of contigs.")
    places = {str(column).strip().lower().replace(" ", "_"): at for at, column in enumerate(table.columns)}

    def column(*names: str) -> pd.Series:
        found = (as_text(table.iloc[:, places[name]]) for name in names if name in places)
        return next((values for values in found if (values != "").any()), pd.Series("", table.index, object))

    if not all(places.keys() & names for names in (_NAMES["barcode"], _NAMES["clone"] + _NAMES["junction"])):
        raise InputError(
            f"{name} is not a table of contigs: it needs a barcode or cell_id column, and clonotypes or CDR3 "
            f"sequences, but has {listing(table.columns)}. Give filtered_contig_annotations.csv or an AIRR table."
        )
    contigs = pd.DataFrame({part: column(*names) for part, names in _NAMES.items()})
    contigs["junction"] = contigs["junction"].str.upper()
    contigs["chain"] = contigs["chain"].where(contigs["chain"] != "", contigs.pop("v_gene").str[:3]).str.upper()

    def flag(title: str) -> pd.Series:
        values = column(title).str.lower()
        if len(strange := values[~values.isin([*TRUE, *FALSE, ""])]):
            raise InputError(f'{name} has {listing(strange.unique(), 3)} in its column "{title}". Use true or false.')
        return values

    kept = (contigs["barcode"] != "") & ~contigs["chain"].str.startswith("IG")
    kept &= ~(contigs["clone"] + " " + column("ctgene")).str.contains(B_CELL_GENE)
    for values in map(flag, _FLAGS):
        kept &= values.isin(TRUE) | (values == "").all()
    kept &= ~flag("stop_codon").isin(TRUE) & ~flag("vj_in_frame").isin(FALSE)
    protein = column(*_AMINO_ACIDS)
    kept &= ~protein.str.contains(r"[*_#]")
    unjudged = (protein == "") & (flag("productive") == "")
    kept &= ~(unjudged & contigs["junction"].str.match(_STOP_IN_FRAME))
    if not kept.any():
        raise InputError(f"{name} has no productive T-cell receptor contigs. Give the TCR table, not the BCR one.")
    return contigs[kept].reset_index(drop=True)


def _file_in(path: Path) -> Path:
    if not path.is_dir():
        return path
    for pattern in _FILES:
        found = sorted(file for file in path.rglob("*" + pattern) if file.parent.name != "vdj_b")
        if len(found) == 1:
            return found[0]
        if found:
            names = listing(file.relative_to(path) for file in found)
            raise InputError(f'"{path}" holds several contig tables: {names}. Give a list of those that you want.')
    raise InputError(f'"{path}" holds no filtered_contig_annotations.csv or airr_rearrangement.tsv. Give the file.')
