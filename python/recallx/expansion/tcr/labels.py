"""Labels of expansion from T-cell receptors."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...compute.threads import running
from ...data.ownership import check_writable, write_columns
from ...errors import InputError, listing, warn
from ...io.contigs import read_contigs
from ...io.matrices import opened
from ...progress import counted, say
from ..annotations import EXPANSION_RATIO, check_key, name_column, person_columns, sample_column
from ..predict import CALLS
from .barcodes import match, parts_of
from .clones import clones_of, without_placeholders
from .columns import check_one_run_each, clones_in_columns, samples_from_barcodes


def label_columns(key_added: str) -> list[str]:
    """The default names are scxpand's."""
    check_key(key_added)
    prefix = "" if key_added == "expansion" else f"{key_added}_"
    return [f"{prefix}clone_id_size", f"{prefix}median_clone_size", key_added]


def label_expansion(
    adata: Any,
    contigs: Any = None,
    *,
    clone_key: str | None = None,
    sample_key: str | None = None,
    key_added: str = "expansion",
    verbose: bool = True,
) -> pd.DataFrame:
    """Label each cell as expanded if its clone is over 1.5 times the median size of its sample's distinct clones.

    A clone is a receptor within a person. Wherever there are sequences, the clones' IDs are checked against them.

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
        The column of the samples, within which clones are counted. By default `sample` or `orig.ident`, or else each
        table or each prefix and suffix of the barcodes is a sample. Two values of a column `patient` or `donor` are
        never one sample.
    key_added
        The column of the labels. Another name also goes before those of the two sizes.
    verbose
        Say how many cells got a label.

    Returns
    -------
    A table by cell of `clone_id_size`, `median_clone_size` and `expansion`, which are also written to `obs`. They are
    missing for cells without a productive TCR.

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
    columns = label_columns(key_added)
    with running(1, verbose), opened(adata) as data:
        if not hasattr(data, "obs"):
            raise InputError(f"`adata` is a {type(data).__name__}. Give an AnnData.")
        check_writable(data, columns, "key_added")
        is_guessed = sample_key is None
        if is_guessed and (sample_key := sample_column(data)):
            say(f'The samples are those of the column "{sample_key}".')
        samples = name_column(data, "sample_key", sample_key) if sample_key else np.full(data.n_obs, "", object)
        cells = parts_of(np.asarray(data.obs_names, object), samples)
        cells["person"] = _people(data)
        clones = _from_column(data, clone_key, cells, is_guessed) if contigs is None else _from_contigs(contigs, cells)
        clones["clone"] = clones_of(clones)
        clones["size"] = clones.groupby(["sample", "clone"])["clone"].transform("size")
        clones["median"] = clones["sample"].map(
            clones.drop_duplicates(["sample", "clone"]).groupby("sample")["size"].median()
        )
        own = clones[clones["cell"] >= 0].set_index("cell").reindex(range(len(cells)))
        size, median = own["size"].to_numpy(float), own["median"].to_numpy(float)
        calls = pd.Categorical.from_codes(np.where(np.isnan(size), -1, size > EXPANSION_RATIO * median), CALLS)
        table = pd.DataFrame(dict(zip(columns, (size, median, calls), strict=True)), data.obs_names)
        found = (
            f"{own['size'].count():,} of {counted(len(cells), 'cell')} in {counted(own['sample'].nunique(), 'sample')}"
        )
        say(f"Labelled {found}; {(calls == CALLS[1]).sum():,} are expanded.")
        write_columns(data, table)
    return table


def _people(adata: Any) -> pd.Series:
    """A suffix for each cell's sample, as samples of two people may both be called "tumour"."""
    people = pd.Series("", range(adata.n_obs), object)
    for name in person_columns(adata):
        people += "\t" + name_column(adata, "adata", name)
    return people


def _from_column(adata: Any, key: str | None, cells: pd.DataFrame, is_guessed: bool) -> pd.DataFrame:
    clones = clones_in_columns(adata, key)
    own = cells.loc[clones["cell"]]
    if (cells["sample"] == "").all():
        clones["sample"] = samples_from_barcodes(adata, own)
    elif (own["sample"] == "").any():
        raise InputError("Some cells with a clone have no sample. Fill that in, or choose another with `sample_key`.")
    else:
        clones["sample"] = own["sample"] + own["person"]
    if is_guessed:
        check_one_run_each(adata, own, clones)
    return clones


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
    samples += cells["person"].to_numpy()[matched["cell"]]
    by_library = samples.groupby(matched["library"])
    receptors["sample"] = samples.combine_first(receptors["library"].map(by_library.first()[by_library.nunique() == 1]))
    receptors = receptors.dropna(subset="sample").copy()
    # Cell Ranger numbers the clones of each run afresh, so a sample with several tables goes by sequence.
    by_sample = receptors.groupby("sample")
    by_sequence = (by_sample["source"].transform("nunique") > 1) | (by_sample["clone"].transform("max") == "")
    by_sequence = (by_sequence | by_sample["per_chain"].transform("any")) & (receptors["junctions"] != "")
    kept = by_sequence | (receptors["clone"] != "")
    if not kept.any():
        raise InputError("No contig in `contigs` has a clonotype or a junction. Give tables that have either.")
    return receptors.assign(clone=(receptors["source"] + " " + receptors["clone"]).where(~by_sequence, ""))[kept]


def _receptors(sources: Any) -> pd.DataFrame:
    """A row for each barcode of each library, with its clone, its junctions, and whether its chains' IDs differ."""
    if not isinstance(sources, Mapping | list | tuple):
        sources = [sources]
    if not len(sources):
        raise InputError("`contigs` is empty. Give at least one table.")
    tables: list[pd.DataFrame] = []
    for key, source in sources.items() if isinstance(sources, Mapping) else enumerate(sources):
        table = read_contigs(source)
        table["clone"] = without_placeholders(table["clone"])
        name = str(source) if isinstance(source, str | os.PathLike) else f"table {len(tables) + 1}"
        if isinstance(sources, Mapping):
            table["sample"] = str(key)
        # AIRR files may each hold one chain of the same cells.
        tables.append(
            table.assign(source=name if table["chain"].nunique() > 1 or (table["clone"] != "").any() else "chains")
        )
    contigs = pd.concat(tables).drop_duplicates().astype(object)
    contigs["junction"] = (contigs["chain"] + ":" + contigs["junction"]).where(contigs["junction"] != "", "")
    keys = ["source", "sample", "barcode"]

    def joined(name: str) -> pd.Series:
        distinct = contigs[[*keys, name]].drop_duplicates().sort_values(name)
        values = (distinct[name] + ";").where(distinct[name] != "", "").astype(object)
        return values.groupby([distinct[key] for key in keys]).sum().astype(object).str.removesuffix(";")

    per_chain = contigs.groupby(keys)["clone"].nunique() > 1
    receptors = pd.DataFrame({"junctions": joined("junction"), "clone": joined("clone"), "per_chain": per_chain})
    receptors = receptors.reset_index()
    parts = parts_of(receptors["barcode"].to_numpy(object), receptors["sample"].to_numpy(object))
    receptors = parts.join(receptors[["source", "clone", "junctions", "per_chain"]])
    return receptors.assign(library=receptors.groupby(["source", "sample", "affix"]).ngroup())
