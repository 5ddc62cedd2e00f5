"""Finding the counts in the folders that Cell Ranger, STARsolo, kallisto and Parse write."""

import os
from pathlib import Path

from ..errors import InputError, listing
from .matrix_market import companions, is_matrix_market

# The folders that lead to the counts, in any order, and where each tool keeps the cells that it called.
_ON_THE_WAY = ("outs", "count", "per_sample_outs/*", "Solo.out", "Gene", "GeneFull", "all-sample", "all-well")
_CALLED_CELLS = (
    "*filtered_feature_bc_matrix.h5",
    "*filtered_feature_bc_matrix",
    "sample_feature_bc_matrix.h5",
    "sample_feature_bc_matrix",
    "filtered_gene_bc_matrices*/*",
    "filtered",
    "counts_filtered",
    "DGE_filtered",
    "counts_unfiltered",  # kallisto calls cells only on request
)


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zgroup", "obs"))


def locate(given: str | os.PathLike) -> Path:
    """The file or Zarr store that a path stands for."""
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f'There is no file or folder "{given}". Check the path.')
    if not path.is_dir() or is_zarr(path):
        return path
    found = _counts_in(path)
    if len(found) > 1:
        names = listing(file.relative_to(path).as_posix() for file in found)
        raise InputError(f'"{given}" holds several matrices ({names}). Give the path of the one that you want.')
    if not found:
        raise InputError(
            f'"{given}" holds no .mtx file, and no filtered matrix from Cell Ranger, STARsolo, kallisto or Parse. '
            "Give the path of the counts themselves."
        )
    return found[0]


def _counts_in(folder: Path) -> list[Path]:
    def visible(pattern: str) -> list[Path]:
        return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))

    for pattern in _CALLED_CELLS:
        if found := [file for path in visible(pattern) for file in _counts_at(path)]:
            return found
    if matrices := {str(path).removesuffix(".gz"): path for path in visible("*") if is_matrix_market(path)}:
        return list(matrices.values())
    return [file for pattern in _ON_THE_WAY for path in visible(pattern) if path.is_dir() for file in _counts_in(path)]


def _counts_at(path: Path) -> list[Path]:
    return _counts_in(path) if path.is_dir() else [path]


def counts_files(given: str | os.PathLike) -> list[Path]:
    """The files, or the Zarr store, that hold the counts of a path."""
    path = locate(given)
    return [path, *companions(path).values()] if is_matrix_market(path) else [path]
