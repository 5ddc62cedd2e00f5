"""Many samples as one object, from a sample sheet or a list of inputs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..compute.blocks import Stack
from ..compute.threads import running
from ..errors import InputError, listing, warn
from ..io.columns import typed
from ..io.folders import locate
from ..io.matrices import opened
from ..io.metadata import read_metadata
from ..io.tables import NUMBER, is_table, read_rows, read_table
from ..progress import counted, say
from .merging import add_metadata, set_aside
from .metadata import as_table
from .sources import find_counts

SAMPLE = "sample"
_FILES = ("counts", "contigs", "metadata")
_SYNONYMS = {"sample_id": SAMPLE, "path": "counts"}
# The parts of a path that the tools add, and that say nothing of the sample.
_GENERIC = re.compile(
    r"[._]?((sample_)?((filtered|raw)_)?(feature|gene)_bc_matri(x|ces)(_h5)?|(count_)?matrix|cells_x_genes)$"
    r"|^(outs|counts?|filtered|raw|Gene|GeneFull|Solo\.out|DGE(_filtered)?|counts_(un)?filtered|all-sample)$"
)
_ENDINGS = re.compile(r"\.(h5|h5ad|h5mu|zarr|loom|mtx|csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
_LEAST_SHARED = 0.5


@dataclass(frozen=True)
class Sample:
    name: str
    counts: Path
    contigs: Path | None = None
    metadata: Path | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # the sheet's other columns


def read_samples(
    samples: str | os.PathLike | Sequence[str | os.PathLike] | Mapping[str, str | os.PathLike],
    *,
    layer: str | None = None,
    cells_in: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ad.AnnData:
    """Read the raw counts and cell metadata of several samples into one AnnData.

    Parameters
    ----------
    samples
        Paths that `read_counts` takes, in a list or by sample; or the path of a sample sheet. A sheet has the columns
        `sample` and `counts`, and may have `metadata` (a table by barcode) and `contigs`, with paths from the sheet's
        own folder. Its other columns, such as the patient and the condition, are given to the sample's cells.
    layer, cells_in
        As for `find_clusters` and `read_counts`, for every sample.
    n_jobs
        The number of threads. By default, every core.
    verbose
        Show progress.

    Returns
    -------
    Cells named as in "s1_AAACCTG-1", with `obs["sample"]`, which is the usual `batch_key`. Genes are matched by ID if
    every sample has IDs, and otherwise by name. A gene that a sample lacks has zeros there.

    Examples
    --------
    >>> import recallx, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ("a", "b"):
    ...         recallx.simulate_counts(30, 40).write_h5ad(f"{folder}/{name}.h5ad")
    ...     read_samples([f"{folder}/a.h5ad", f"{folder}/b.h5ad"], verbose=False).obs_names[[0, -1]].tolist()
    ['a_cell1', 'b_cell30']
    """
    with running(n_jobs, verbose):
        return combine(list_samples(samples), layer, cells_in)


def is_sample_sheet(path: Path) -> bool:
    if not (path.is_file() and is_table(path)):
        return False
    with closing(read_rows(path, header_hint=["counts", "path"])) as rows:
        names = [_column_name(name) for name in next(rows)]
        return {SAMPLE, "counts"} <= set(names) and not NUMBER.fullmatch(next(rows, names)[names.index("counts")])


def _column_name(header: str) -> str:
    name = _SYNONYMS.get(plain := header.strip().lower().replace(" ", "_"), plain)
    return name if name in (SAMPLE, *_FILES) else header


def list_samples(given: Any) -> list[Sample]:
    """With every path checked, so that the last sample's mistake is found before the first is read."""
    if isinstance(given, str | os.PathLike):
        samples = _from_sheet(path) if is_sample_sheet(path := Path(given).expanduser()) else [_sample(path)]
    elif isinstance(given, Mapping):
        samples = [_sample(path, str(name)) for name, path in given.items()]
    else:
        samples = [_sample(path) for path in (given if isinstance(given, list | tuple) else [given])]
    if not samples:
        raise InputError("There are no samples. Give at least one.")
    if len(twice := _repeated(locate(sample.counts).resolve() for sample in samples)):
        raise InputError(f"The counts in {listing(twice)} are given twice. Give each sample once.")
    if len(twice := _repeated(sample.name for sample in samples)):
        raise InputError(f"Several samples are named {listing(twice)}. Give each its own name in a sample sheet.")
    return samples


def _sample(path: Any, name: str | None = None) -> Sample:
    if isinstance(path, Sample):
        return path
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`samples` has a {type(path).__name__}. Give a list of paths, or the path of a sample sheet.")
    path = Path(path).expanduser()
    return Sample(name or _name_from(path), path)


def _repeated(values: Iterable[Any]) -> pd.Index:
    index = pd.Index(list(values))
    return index[index.duplicated()].unique()


def _name_from(path: Path) -> str:
    parts = (_GENERIC.sub("", _ENDINGS.sub("", part)) for part in reversed(Path(os.path.abspath(path)).parts))
    return next(filter(None, parts))


def _from_sheet(path: Path) -> list[Sample]:
    sheet = read_table(path, header_hint=["counts", "path"])
    headers = list(sheet.columns)
    # A synonym stays an ordinary column if the sheet has the name itself.
    sheet.columns = [name if (known := _column_name(name)) in headers else known for name in headers]
    if len(twice := _repeated(sheet.columns)):
        raise InputError(f'"{path}" repeats the column {listing(twice)}. Keep one of them.')
    notes = {name: typed(column).tolist() for name, column in sheet.items() if name not in ("", SAMPLE, *_FILES)}
    samples = []
    for at, row in enumerate(sheet.to_dict("records")):
        if not (row[SAMPLE] and row["counts"]):
            raise InputError(f'Sample {at + 1} of "{path}" lacks its name or its counts. Fill in both.')
        files = {
            name: path.parent / Path(row[name]).expanduser() for name in _FILES if row.get(name) not in (None, "", "NA")
        }
        if missing := [file for file in files.values() if not file.exists()]:
            raise InputError(
                f'There is no file or folder {listing(missing)}, which "{path}" gives for "{row[SAMPLE]}". '
                "Write paths from the sheet's own folder, or in full."
            )
        samples.append(Sample(row[SAMPLE], notes={name: values[at] for name, values in notes.items()}, **files))
    return samples


def combine(samples: list[Sample], layer: str | None, cells_in: str | None, wanted: Sequence[str] = ()) -> ad.AnnData:
    """`wanted` are the metadata columns that the caller will look for, in any letter case."""
    if cells_in and not any(is_table(sample.counts) for sample in samples):
        raise InputError("`cells_in` is for tables, and no sample is one. Leave it out.")
    matrices, cells, genes = [], [], []
    for sample in samples:
        try:
            with opened(sample.counts, cells_in=cells_in if is_table(sample.counts) else None) as adata:
                counts = find_counts(adata, layer)
                matrices.append(counts.in_memory())
                genes.append(counts.var)
                cells.append(_cells_of(adata, sample, wanted))
        except InputError as fault:
            raise InputError(f'In the sample "{sample.name}": {fault}') from None
    obs = _stacked(cells)
    if len(twice := _repeated(obs.index)):
        warn(f"Some cells share a name ({listing(twice, 3)}), and are told apart with -1, -2 and so on.")
        obs.index = make_index_unique(obs.index)
    var, places = _all_genes(samples, genes)
    stack, first = Stack((len(obs), len(var))), 0
    for columns in places:
        matrix = matrices.pop(0)  # so that each is freed once it is copied
        if matrix.shape[0]:
            stack.add(
                slice(first, first := first + matrix.shape[0]), matrix.data, columns[matrix.indices], matrix.indptr
            )
    joined = sp.csr_matrix(stack.matrix())
    joined.sort_indices()
    say(f"Read {counted(len(obs), 'cell')} from {counted(len(samples), 'sample')}.")
    return ad.AnnData(joined, obs, var)


def _cells_of(adata: Any, sample: Sample, wanted: Sequence[str]) -> pd.DataFrame:
    adata.obs, adata.is_scratch = as_table(adata.obs), True
    if sample.metadata:
        add_metadata(adata, read_metadata(sample.metadata, adata.obs_names, wanted), f'"{sample.metadata}"')
    spelt = {name.lower(): name for name in wanted if name not in sample.notes}
    notes = {spelt.get(name.lower(), name): value for name, value in sample.notes.items()}
    add_metadata(adata, pd.DataFrame(notes, adata.obs_names), "The sample sheet")
    names = np.full(adata.n_obs, sample.name, object)
    if SAMPLE in adata.obs.columns and (own := adata.obs[SAMPLE].astype(str)).ne(sample.name).any():
        set_aside(adata, SAMPLE)
        if own.nunique() > 1:  # a pooled run, whose samples must stay apart
            names = (f"{sample.name}_" + own).to_numpy(object)
    return adata.obs.assign(**{SAMPLE: names}).set_axis(f"{sample.name}_" + adata.obs_names.astype(str).rename(None))


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Text becomes categories, in the order of the samples."""
    obs = pd.concat(tables)
    for name, column in obs.items():
        if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
            if (column := column.convert_dtypes()).dtype.kind == "O":
                column = column.astype(object).astype(str)
                column = column.astype(pd.CategoricalDtype(pd.Index(column.dropna().unique(), str)))
            obs[name] = column.array
    return obs


def _all_genes(samples: list[Sample], tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The genes of all samples, and each sample's places among them."""
    by_id = all("gene_ids" in table and table["gene_ids"].notna().all() for table in tables)
    keys = [
        make_index_unique(
            pd.Index(table["gene_ids"].astype(str).str.replace(r"^(ENS\w+)\.\d+$", r"\1", regex=True).to_numpy())
            if by_id
            else table.index.astype(str)
        )
        for table in tables
    ]
    every = keys[0].append(keys[1:])
    first = ~every.duplicated()
    for sample, own in zip(samples, keys, strict=True):
        if own.isin(keys[0]).sum() < _LEAST_SHARED * min(len(own), len(keys[0])):
            raise InputError(
                f'The samples "{samples[0].name}" and "{sample.name}" share few genes: theirs begin '
                f"{listing(keys[0][:2])} and {listing(own[:2])}. Give counts of one species, with genes named alike."
            )
    if lacking := [sample.name for sample, own in zip(samples, keys, strict=True) if len(own) < first.sum()]:
        warn(
            f"The samples do not have the same genes. Those that {listing(lacking, 3)} lack count as zeros there. "
            "That is right if they were dropped for being rare, and not if the genome or the panel differed."
        )
    var = pd.concat([table[["gene_ids"] if by_id else []] for table in tables])[first]
    places = [every[first].get_indexer(own).astype(np.int32) for own in keys]
    return var.set_axis(make_index_unique(var.index.astype(str).rename(None))), places
