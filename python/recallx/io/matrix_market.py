"""A .mtx file with its lists of cells and genes, as Cell Ranger, STARsolo, kallisto and Parse write them."""

import re
from pathlib import Path

import anndata as ad
import pandas as pd
import scipy.io
import scipy.sparse as sp

from ..errors import InputError
from .columns import typed
from .tables import read_table
from .tenx import genes_only

_PARSE = re.compile(r"(.*?)(count_matrix|DGE)\.mtx(\.gz)?")


def is_matrix_market(path: Path) -> bool:
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and path.is_file()


def companions(matrix: Path) -> dict[str, Path]:
    """The files beside a matrix that name its `cells` and `genes`, and the genes' `symbols` if those stand apart."""
    stem = re.sub(r"\.mtx(\.gz)?$", "", matrix.name, flags=re.IGNORECASE)
    # GEO adds the sample before the usual names or after them. kallisto may add the kind of transcript.
    before, _, after = stem.rpartition("matrix") if "matrix" in stem else (f"{stem}_", "", "")
    kallisto = (stem, stem.rpartition(".")[0])

    def names(*words: str) -> list[str]:
        return [f"{before}{word}{after}.{ending}" for word in words for ending in ("tsv", "txt")] + [
            f"{start}.{word}.txt" for start in kallisto for word in words
        ]

    wanted = {"cells": names("barcodes"), "genes": names("features", "genes"), "symbols": names("genes.names")}
    if parse := _PARSE.fullmatch(matrix.name):
        wanted["cells"].append(f"{parse[1]}cell_metadata.csv")
        wanted["genes"] += [f"{parse[1]}all_genes.csv", f"{parse[1]}genes.csv"]
    found = {}
    for part, choices in wanted.items():
        paths = (matrix.with_name(name + ending) for name in choices for ending in ("", ".gz"))
        if path := next((path for path in paths if path.is_file()), None):
            found[part] = path
        elif part != "symbols":
            raise InputError(f'"{matrix}" has no list of {part} beside it, such as {choices[0]}. Copy all its files.')
    return found


def read_matrix_market(path: Path) -> ad.AnnData:
    files = companions(path)
    counts = sp.coo_array(scipy.io.mmread(path, spmatrix=False))
    if ".csv" in files["cells"].suffixes:
        cells, genes = read_table(files["cells"]), read_table(files["genes"])
        barcodes = cells.pop("bc_wells" if "bc_wells" in cells else cells.columns[0])
        adata = genes_only(sp.csr_matrix(counts), barcodes, genes["gene_id"], genes["gene_name"])
        adata.obs = pd.DataFrame({name: typed(column).array for name, column in cells.items() if name}, adata.obs_names)
        return adata
    lists = {
        part: pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False, encoding="utf-8-sig")
        for part, file in files.items()
    }
    barcodes, features = lists["cells"][0], lists["genes"]
    symbols = lists["symbols"][0] if "symbols" in lists else features.get(1, features[0])
    cells_by_genes = counts.shape == (len(barcodes), len(features))
    if len(barcodes) == len(features):
        cells_by_genes = "matrix" not in path.name
    return genes_only(
        sp.csr_matrix(counts if cells_by_genes else counts.T), barcodes, features[0], symbols, features.get(2)
    )
