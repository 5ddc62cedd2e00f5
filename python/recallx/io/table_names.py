"""What the names in a table of counts stand for."""

import re
from pathlib import Path

import pandas as pd

from ..errors import InputError, listing
from ..genes.identifiers import ENSEMBL_ID

_BARCODE = r"[ACGT]{12}"
# A spreadsheet's totals, and the reads that HTSeq, featureCounts and STAR could not assign.
SUMMARY = re.compile(
    r"(grand|col|column|row|base)?[ _.]?(totals?|sums?|means?|average):?|__.*|\*|N_(unmapped|multimapping|noFeature)"
    r"|no_feature|(N?_)?ambiguous|too_low_aQual|not_aligned|alignment_not_unique|(un)?assigned(_[a-z_]+)?",
    re.IGNORECASE,
)
_MEASURE = (
    "length|width|start|end|stop|strand|chr|chrom|chromosome|seqnames?|id|index|names?|symbols?|type|biotype|position"
    "|size|counts?|umis?|reads|score|batch|sample|donor|patient|replicate|condition|plate|well|lane|age|sex|day|time"
    "|label|class|group|doublet|value"
)
# What featureCounts, Seurat, scanpy and people write beside the counts. It may be all numbers. No gene is named so.
ANNOTATION = re.compile(
    rf"(gene|transcript|tx|cds|feature|cell|exon|effective|eff)?({_MEASURE})"
    # A cell may be named sample_3 or sample_ACGTTG.
    rf"|(?!.*(\d|[ACGT]{{6}}))((.*[ _.])?({_MEASURE}|content|total|qc)([ _.].*)?|.*[ _.]ids)"
    r"|entrez.*|(.*[ _.])?(clusters?|leiden|louvain)|.*_snn_res\..*|orig.ident|sizeFactor|unnamed: 0"
    r"|n(Count|Feature)_.*|n_?(umis?|genes?|counts?|cells?|reads?)|total_counts.*|(percent|pct)[._].*",
    re.IGNORECASE,
)
# The header of a column of names. With a number, as in gene1, it is one of those names.
CORNER = re.compile(
    r"|\D*(gene|cell|barcode|feature|symbol|name|index|sample|ensembl)\D*|unnamed.*|id|x", re.IGNORECASE
)
_MOST_STRAY_NAMES = 5


def orientation(path: Path, rows: pd.Index, columns: pd.Index) -> str:
    def mostly(names: pd.Index, pattern: str) -> bool:
        return bool(names.str.contains(pattern, case=False).mean() > 0.5)

    in_rows = mostly(rows, _BARCODE) or mostly(columns, ENSEMBL_ID.pattern)
    if in_rows == (mostly(columns, _BARCODE) or mostly(rows, ENSEMBL_ID.pattern)):
        raise InputError(
            f'The names in "{path}" do not show whether its rows ({listing(rows, 2)}) are cells or genes. '
            'Say which with `cells_in="rows"` or `cells_in="columns"` in `read_counts`.'
        )
    return "rows" if in_rows else "columns"


def check_cell_names(path: Path, cells: pd.Index) -> None:
    """A few other names among barcodes, or among names with numbers, are annotations of a kind not known here."""
    for way, pattern in (("by barcode", _BARCODE), ("with numbers", r"\d|[ACGT]{6}")):
        stray = cells[~cells.str.contains(pattern, case=False)]
        if 0 < len(stray) <= _MOST_STRAY_NAMES and len(stray) < len(cells) / 2:
            raise InputError(
                f'The cells of "{path}" are named {way}, but for {listing(stray)}. '
                "Remove what is not a cell, or name it as the others are."
            )
