"""A .mtx file with its lists of cells and genes, as Cell Ranger, STARsolo, kallisto and Parse write them."""

import itertools
import re
from functools import partial
from pathlib import Path

import anndata as ad
import pandas as pd
import scipy.io
import scipy.sparse as sp
from pandas.io.common import get_handle

from ..errors import InputError
from ..genes.identifiers import ENSEMBL_ID
from .columns import typed
from .features import TENX_KINDS
from .tables import read_table
from .tenx import genes_only

# GEO adds the sample before the usual names or after them.
_LIST = re.compile(
    r"(?P<before>.*)(?:(?P<cells>barcodes?|cell_metadata|cells)|(?P<symbols>genes\.names)|(?P<genes>features|genes))"
    r"(?P<after>.*)\.(?:tsv|txt|csv)(?:\.gz)?",
    re.IGNORECASE,
)
# The words of a file's name that say nothing of the sample. kallisto adds the kind of transcript.
_GENERIC = {
    "matrix", "mtx", "gz", "count", "counts", "umi", "dge", "sparse", "expression", "all", "mature", "nascent", "total",
    "ambiguous", "",
}  # fmt: skip
_HEADER = re.compile(r"x?|V1|(cell|barcode|gene|feature|ensembl|symbol|id)\D*", re.IGNORECASE)


def is_matrix_market(path: Path) -> bool:
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and path.is_file()


def companions(matrix: Path) -> dict[str, Path]:
    """The files beside a matrix that name its `cells` and `genes`, and the genes' `symbols` if those stand apart."""
    beside = sorted(path for path in matrix.parent.iterdir() if not path.name.startswith("."))
    alone = len({_sample_words(path.name) for path in beside if is_matrix_market(path)}) == 1
    own, found = _sample_words(matrix.name), dict[str, tuple[tuple[int, bool], Path]]()
    for path in beside:
        if name := _LIST.fullmatch(path.name):
            part = next(part for part in ("cells", "symbols", "genes") if name[part])
            words = _sample_words(f"{name['before']}_{name['after']}")
            rank = len(words), name[part].lower() not in ("cells", "genes")
            if (words == own or (alone and set(words) <= set(own))) and (part not in found or rank > found[part][0]):
                found[part] = rank, path
    for part, usual in (("cells", "barcodes.tsv"), ("genes", "features.tsv")):
        if part not in found:
            raise InputError(
                f'"{matrix}" has no list of {part} beside it, such as {usual} with the same prefix. Copy all its files.'
            )
    return {part: path for part, (_, path) in found.items()}


def _sample_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r"[\W_]", name.lower()) if word not in _GENERIC)


def read_matrix_market(path: Path) -> ad.AnnData:
    files = companions(path)
    counts = sp.coo_array(scipy.io.mmread(path, spmatrix=False))
    if "cell_metadata" in files["cells"].name:  # Parse
        cells, genes = read_table(files["cells"]), read_table(files["genes"])
        barcodes = cells.pop("bc_wells" if "bc_wells" in cells else cells.columns[0])
        adata = genes_only(sp.csr_matrix(counts), barcodes, genes["gene_id"], genes["gene_name"])
        adata.obs = pd.DataFrame({name: typed(column).array for name, column in cells.items() if name}, adata.obs_names)
        return adata
    lists = {part: _read_list(file, counts.shape) for part, file in files.items()}
    barcodes, features = lists["cells"][0], lists["genes"]
    kinds = next((features.pop(at) for at in range(len(features)) if features[at].isin(TENX_KINDS).any()), None)
    ids, symbols = features[0], [*lists.get("symbols", ()), *features[1:], features[0]][0]
    if ENSEMBL_ID.match(symbols.iloc[0]) and not ENSEMBL_ID.match(ids.iloc[0]):
        ids, symbols = symbols, ids
    cells_by_genes = counts.shape == (len(barcodes), len(ids))
    if len(barcodes) == len(ids):
        cells_by_genes = "matrix" not in path.name.lower()
    return genes_only(sp.csr_matrix(counts if cells_by_genes else counts.T), barcodes, ids, symbols, kinds)


def _read_list(path: Path, lengths: tuple[int, ...]) -> list[pd.Series]:
    """Its columns, without the header and the row numbers that R and pandas add."""
    with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as opened:
        top = "".join(itertools.islice(opened.handle, 2))
    separator = next((mark for mark in "\t,;" if mark in top), " " if re.search(r'" "|ENS\w+ ', top) else "\t")
    read = partial(pd.read_csv, path, sep=separator, header=None, dtype=str, na_filter=False, encoding="utf-8-sig")
    first = read(nrows=1).iloc[0]
    table = read(skiprows=int(bool(_HEADER.fullmatch(first[0]))))
    if len(table) + 1 in lengths and len(table) not in lengths:  # a name that only looked like a header
        table = read()
    columns = [column.str.strip() for _, column in table.items()]
    numbered = len(columns) > 1 and columns[0].iloc[0] in ("0", "1") and columns[0].str.isdigit().all()
    return columns[1:] if numbered else columns
