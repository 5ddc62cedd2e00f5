"""Labels of expansion from T-cell receptors."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...compute.threads import running
from ...data.metadata import text_column
from ...errors import InputError, listing, warn
from ...io.contigs import read_contigs
from ...io.matrices import opened
from ...progress import counted, say
from ..annotations import EXPANSION_RATIO
from ..predict import CALLS
from .barcodes import match, parts_of

CLONE_COLUMNS = ("clone_id", "airr:clone_id", "CTstrict", "CTnt", "CTaa", "raw_clonotype_id", "clonotype_id")
SAMPLE_COLUMNS = ("sample", "Sample", "sample_id")


def label_expansion(
    adata: Any,
    contigs: Any = None,
    *,
    clone_key: str | None = None,
    sample_key: str | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Label each cell as expanded if its clone is over 1.5 times the median size of its sample's distinct clones.

    Parameters
    ----------
    adata
        An AnnData, or the path of one.
    contigs
        A 10x contig table or an AIRR table, as a file, a Cell Ranger folder or a DataFrame; a list of them; or a dict
        of them by sample. Barcodes may carry prefixes or suffixes on either side. Clone sizes count every cell in the
        table, including those that `adata` has lost to quality control.
    clone_key
        Without `contigs`, the column of `obs` that names each cell's clone. By default the one that scirpy or
        scRepertoire left.
    sample_key
        The column of the samples, within which clones are counted. By default `sample`, or else each table or each
        prefix and suffix of the barcodes is a sample.
    verbose
        Say how many cells got a label.

    Returns
    -------
    A table by cell of `clone_id_size`, `median_clone_size` and `expansion`, which are also written to `obs`. They are
    missing for cells without a TCR.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_t_cells(300)
    >>> given = adata.obs.pop("expansion")
    >>> recallx.label_expansion(adata, clone_key="clone_id", verbose=False)["expansion"].equals(given)
    True
    """
    if contigs is not None and clone_key is not None:
        raise InputError("Both `contigs` and `clone_key` are given. Give one of them.")
    with running(1, verbose), opened(adata) as data:
        if not hasattr(data, "obs"):
            raise InputError(f"`adata` is a {type(data).__name__}. Give an AnnData.")
        sample_key = sample_key or next((name for name in SAMPLE_COLUMNS if name in data.obs.columns), None)
        samples = text_column(data, "sample_key", sample_key) if sample_key else np.full(data.n_obs, "", object)
        cells = parts_of(np.asarray(data.obs_names, object), samples)
        clones = _from_column(data, clone_key, cells) if contigs is None else _from_contigs(contigs, cells)
        clones["size"] = clones.groupby(["sample", "clone"])["clone"].transform("size")
        clones["median"] = clones["sample"].map(
            clones.drop_duplicates(["sample", "clone"]).groupby("sample")["size"].median()
        )
        own = clones[clones["cell"] >= 0].set_index("cell").reindex(range(len(cells)))
        size, median = own["size"].to_numpy(float), own["median"].to_numpy(float)
        calls = pd.Categorical.from_codes(np.where(np.isnan(size), -1, size > EXPANSION_RATIO * median), CALLS)
        table = pd.DataFrame({"clone_id_size": size, "median_clone_size": median, "expansion": calls}, data.obs_names)
        found = (
            f"{own['size'].count():,} of {counted(len(cells), 'cell')} in {counted(own['sample'].nunique(), 'sample')}"
        )
        say(f"Labelled {found}; {(calls == CALLS[1]).sum():,} are expanded.")
        for name, column in table.items():
            data.obs[name] = column.array
    return table


def _from_column(adata: Any, key: str | None, cells: pd.DataFrame) -> pd.DataFrame:
    key = key or next((name for name in CLONE_COLUMNS if name in adata.obs.columns), None)
    if key is None:
        raise InputError("`adata` has no column of clones. Give `contigs`, or name the column with `clone_key`.")
    samples = cells["sample"] if (cells["sample"] != "").any() else cells["affix"] + "|"
    clones = pd.DataFrame({"cell": cells.index, "sample": samples, "clone": text_column(adata, "clone_key", key)})
    clones = clones[clones["clone"] != ""]
    if not len(clones) or (clones["sample"] == "").any():
        lack = "Some cells with a clone have no sample" if len(clones) else f'No cell has a clone in "{key}"'
        raise InputError(f"{lack}. Fill that in, or choose other columns with `clone_key` and `sample_key`.")
    return clones.copy()


def _from_contigs(sources: Any, cells: pd.DataFrame) -> pd.DataFrame:
    receptors = _receptors(sources)
    receptors["cell"] = match(cells, receptors)
    matched = receptors[receptors["cell"] >= 0]
    if len(unused := receptors[~receptors["library"].isin(matched["library"])].drop_duplicates("library")):
        names = listing(unused["sample"].where(unused["sample"] != "", unused["source"]).unique())
        warn(f"No cells match the contigs of {names}, which are left out.")
    # A receptor without a cell counts in its library's sample. If hashing put several there, its sample is unknown.
    samples = pd.Series(cells["sample"].to_numpy()[matched["cell"]], matched.index)
    samples = samples.where(samples != "", "library " + matched["library"].astype(str))
    by_library = samples.groupby(matched["library"])
    receptors["sample"] = samples.combine_first(receptors["library"].map(by_library.first()[by_library.nunique() == 1]))
    receptors = receptors.dropna(subset="sample").copy()
    # Cell Ranger numbers the clones of each run afresh, so a sample with several tables goes by sequence.
    by_sample = receptors.groupby("sample")
    by_sequence = (by_sample["source"].transform("nunique") > 1) | (by_sample["clone"].transform("max") == "")
    numbered = (receptors["source"] + " " + receptors["clone"]).where(receptors["clone"] != "", "")
    receptors["clone"] = receptors["junction"].where(by_sequence & (receptors["junction"] != ""), numbered)
    return receptors[receptors["clone"] != ""].copy()


def _receptors(sources: Any) -> pd.DataFrame:
    """A row for each barcode of each library, with its clone and all of its junctions."""
    if not isinstance(sources, Mapping | list | tuple):
        sources = [sources]
    if not len(sources):
        raise InputError("`contigs` is empty. Give at least one table.")
    tables: list[pd.DataFrame] = []
    for key, source in sources.items() if isinstance(sources, Mapping) else enumerate(sources):
        table = read_contigs(source)
        name = str(source) if isinstance(source, str | os.PathLike) else f"table {len(tables) + 1}"
        if isinstance(sources, Mapping):
            table["sample"] = str(key)
        # AIRR files may each hold one chain of the same cells.
        tables.append(
            table.assign(source=name if table["chain"].nunique() > 1 or (table["clone"] != "").any() else "chains")
        )
    contigs = pd.concat(tables).drop_duplicates().astype(object)
    contigs["junction"] = (contigs["chain"] + ":" + contigs["junction"] + ";").where(contigs["junction"] != "", "")
    contigs = contigs.sort_values("clone", ascending=False, kind="stable")
    keys = ["source", "sample", "barcode"]
    receptors = contigs.sort_values("junction").groupby(keys)["junction"].sum().to_frame()
    receptors = receptors.assign(clone=contigs.groupby(keys)["clone"].first()).reset_index()
    parts = parts_of(receptors["barcode"].to_numpy(object), receptors["sample"].to_numpy(object))
    receptors = parts.join(receptors[["source", "clone", "junction"]])
    return receptors.assign(library=receptors.groupby(["source", "sample", "affix"]).ngroup())
