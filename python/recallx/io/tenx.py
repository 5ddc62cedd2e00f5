"""Cell Ranger's matrices, from version 2 on."""

from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..errors import InputError, listing


def is_tenx_folder(path: Path) -> bool:
    return path.is_dir() and any(path.glob("*matrix.mtx*"))


def read_tenx_folder(folder: Path) -> ad.AnnData:
    """File names may share a prefix, as those from GEO do."""
    matrices = {path.name.split("matrix.mtx")[0]: path for path in sorted(folder.glob("*matrix.mtx*"))}
    if len(matrices) > 1:
        raise InputError(f'"{folder}" holds several samples ({listing(matrices)}). Give each a folder of its own.')
    [(prefix, matrix)] = matrices.items()

    def table(*stems: str) -> pd.DataFrame:
        for path in (folder / f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in ("", ".gz")):
            if path.exists():
                return pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False)
        raise InputError(f'"{folder}" has no {prefix}{stems[0]}.tsv beside its matrix. Copy the whole folder.')

    features = table("features", "genes")
    counts = sp.csr_matrix(scipy.io.mmread(matrix, spmatrix=False).T)
    return _genes_only(counts, table("barcodes")[0], features[0], features.get(1, features[0]), features.get(2))


def read_tenx_h5(file: h5py.File) -> ad.AnnData:
    groups = [name for name, group in file.items() if isinstance(group, h5py.Group) and "indptr" in group]
    if len(groups) != 1:
        cause = f"has a matrix for each of {listing(groups)}" if groups else "has no feature-barcode matrix"
        raise InputError(f'"{file.filename}" {cause}. Give a filtered_feature_bc_matrix.h5 file, or an .h5ad file.')
    group = file[groups[0]]
    counts = sp.csr_matrix((group["data"][:], group["indices"][:], group["indptr"][:]), tuple(group["shape"][:][::-1]))
    columns = (
        ("features/id", "features/name", "features/feature_type") if "features" in group else ("genes", "gene_names")
    )
    return _genes_only(counts, *(np.char.decode(group[name][:].astype(bytes)) for name in ("barcodes", *columns)))


def _genes_only(counts: sp.csr_matrix, barcodes: Any, ids: Any, symbols: Any, kinds: Any = None) -> ad.AnnData:
    if counts.shape != (len(barcodes), len(ids)):
        raise InputError(
            f"The matrix has {counts.shape[0]:,} cells and {counts.shape[1]:,} features, but {len(barcodes):,} "
            f"barcodes and {len(ids):,} features are listed. Use the files of one Cell Ranger run."
        )
    genes = np.ones(len(ids), bool) if kinds is None else np.asarray(kinds) == "Gene Expression"
    names = make_index_unique(pd.Index(np.asarray(symbols, object)[genes]))
    var = pd.DataFrame({"gene_ids": np.asarray(ids, object)[genes]}, names)
    return ad.AnnData(
        counts if genes.all() else counts[:, genes], pd.DataFrame(index=np.asarray(barcodes, object)), var
    )
