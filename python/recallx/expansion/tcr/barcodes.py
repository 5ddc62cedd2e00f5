"""Matching the barcodes of contig tables to the cells of a matrix, whatever prefixes and suffixes either has."""

import re

import numpy as np
import pandas as pd
from scipy.special import gammainc

from ...errors import InputError, listing

_BARCODE = r"^(.*?)([ACGT]{12,})(.*)$"
_WHITELIST = 737_280  # barcodes in 10x's 5' kits: two libraries share some by chance
_CHANCE, _MOST_AMBIGUOUS = 1e-4, 0.1


def parts_of(names: np.ndarray, samples: np.ndarray) -> pd.DataFrame:
    """Each name's `barcode`, and the `affix` around it. A name without nucleotides loses only its sample's name."""
    table = pd.DataFrame({"name": names, "sample": samples}, dtype=object)
    before, barcode, after = (column for _, column in table["name"].str.extract(_BARCODE).astype(object).items())
    plain = [_without(name, sample) for name, sample in table[barcode.isna()].to_numpy()]
    table["barcode"], table["affix"] = barcode, (before + "|" + after).where(barcode.notna(), "")
    table.loc[barcode.isna(), "barcode"] = plain
    return table


def _without(name: str, sample: str) -> str:
    return re.sub(rf"^{re.escape(sample)}[-_.:#]|[-_.:#]{re.escape(sample)}$", "", name) if sample else name


def match(cells: pd.DataFrame, receptors: pd.DataFrame) -> np.ndarray:
    """For each receptor, its cell or -1. Both tables are from `parts_of`, and receptors also have a `library`.

    A library goes with the cells that bear its sample's name, or else with the groups of like-named cells that share
    more barcodes with it than chance would give.
    """
    cells = cells.assign(cell=np.arange(len(cells)), group=cells.groupby(["sample", "affix"]).ngroup())
    receptors = receptors.assign(receptor=np.arange(len(receptors)))
    pairs = receptors.merge(cells, on="barcode", suffixes=("_given", ""))
    sizes = np.bincount(receptors["library"]), np.bincount(cells["group"])
    links = pairs.groupby(["library", "group", "sample_given", "sample", "affix"]).size().reset_index(name="shared")
    named = pd.Series([_bears(*row) for row in links[["sample_given", "sample", "affix"]].to_numpy()], dtype=bool)
    # A name alone is not enough for a large group: the table may have been given the wrong one.
    expected = sizes[0][links["library"].to_numpy(int)] * sizes[1][links["group"].to_numpy(int)] / _WHITELIST
    real = (gammainc(links["shared"], expected) < _CHANCE) | (named & (links["shared"] > 20 * expected))
    chosen = real & (named | ~(real & named).groupby(links["library"]).transform("any"))
    pairs = pairs.merge(links.loc[chosen, ["library", "group"]])
    if not len(pairs):
        raise InputError(
            f"The barcodes in `contigs`, such as {listing(receptors['name'][:2])}, do not match the cells, such as "
            f"{listing(cells['name'][:2])}. Give the tables of these samples, and keep the barcodes in the cell names."
        )
    exact = pairs["name"] == pairs["name_given"]
    pairs = pairs[exact | ~exact.groupby(pairs["receptor"]).transform("any")]
    unclear = pairs.duplicated("receptor", keep=False) | pairs.duplicated("cell", keep=False)
    if unclear.mean() > _MOST_AMBIGUOUS:
        raise InputError(
            f"Barcodes such as {listing(pairs['barcode'][unclear][:1])} fit several cells or several tables. Give each "
            "table once, under the name of its sample as in the column `sample_key`."
        )
    found = np.full(len(receptors), -1)
    found[pairs["receptor"][~unclear]] = pairs["cell"][~unclear]
    return found


def _bears(given: str, sample: str, affix: str) -> bool:
    return bool(given) and (
        given == sample or bool(re.search(rf"(^|[\W_]){re.escape(given)}($|[\W_])", affix.replace("|-1", "|")))
    )
