"""Cell Ranger's .h5 matrices, from version 2 on."""

from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..errors import InputError, listing
from .features import are_genes, check_some_genes
from .structure import CompressedOnDisk, check_indices


def read_tenx_h5(file: h5py.File) -> ad.AnnData:
    groups = [name for name, group in file.items() if isinstance(group, h5py.Group) and "indptr" in group]
    if "matrix" in groups:  # CellBender keeps more beside it
        groups = ["matrix"]
    if len(groups) != 1:
        cause = f"has a matrix for each of {listing(groups)}" if groups else "has no feature-barcode matrix"
        raise InputError(f'"{file.filename}" {cause}. Give a filtered_feature_bc_matrix.h5 file, or an .h5ad file.')
    group = file[groups[0]]
    n_features, n_cells = map(int, group["shape"])
    counts = CompressedOnDisk(group, (n_cells, n_features))[:]
    check_indices(counts.indices, n_features)
    columns = (
        ("features/id", "features/name", "features/feature_type") if "features" in group else ("genes", "gene_names")
    )
    return genes_only(
        sp.csr_matrix((counts.data, counts.indices, counts.indptr), counts.shape),
        *(np.char.decode(group[name][:].astype(bytes)) for name in ("barcodes", *columns)),
    )


def genes_only(counts: sp.csr_matrix, barcodes: Any, ids: Any, symbols: Any, kinds: Any = None) -> ad.AnnData:
    """Genes are named by symbol, or by ID where they have none."""
    if counts.shape != (len(barcodes), len(ids)):
        raise InputError(
            f"The matrix has {counts.shape[0]:,} cells and {counts.shape[1]:,} features, but {len(barcodes):,} "
            f"barcodes and {len(ids):,} features are listed. Use the files of one run."
        )
    ids, symbols = np.asarray(ids, object), np.asarray(symbols, object)
    var = pd.DataFrame({"gene_ids": ids}, np.where(symbols == "", ids, symbols))
    genes = are_genes(var if kinds is None else var.assign(feature_types=np.asarray(kinds)))
    check_some_genes(var, genes, "The matrix")
    var = var[genes].set_axis(make_index_unique(var.index[genes]))
    return ad.AnnData(
        counts if genes.all() else counts[:, genes], pd.DataFrame(index=np.asarray(barcodes, object)), var
    )
