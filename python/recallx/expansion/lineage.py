"""Which cells are T cells, by their own markers or, where those dropped out, by their neighbours'."""

import math
import re
from functools import cache

import numpy as np
import pandas as pd

from ..compute.rows import Rows
from ..genes.identifiers import given_names, identify
from ..genes.mouse import orthologues
from ..preprocess.neighbours import Index

# NK cells transcribe CD2, CD7, CD247, CD8A and the TCR beta constant genes, so those are no evidence of a T cell.
T_CELL = "CD3D CD3E CD3G TRAC CD8B CD5 CD6 CD40LG CD28 ICOS THEMIS TRAT1"
SHARED = {
    "lymphocyte": "CD2 CD7 CD247 LCK IL32 TRBC1 TRBC2 ZAP70 LAT SKAP1 ITK BCL11B",
    "leukocyte": "PTPRC CD52 CORO1A CD48 CD37 CD53 RAC2 LAPTM5 CD69",
    "resting": "IL7R LTB CCR7 TCF7 LEF1",
    "cytotoxic": "NKG7 CCL5 GZMA GZMB GZMK CST7",
}
OTHER_LINEAGES = {
    "NK": "TYROBP FCER1G KLRF1 SH2D1B NCAM1 FCGR3A IGFBP7",
    "B": "MS4A1 CD79A CD79B BANK1 CD19 VPREB3 TCL1A FCER2 CD22 LINC00926",
    "plasma": "MZB1 JCHAIN DERL3 TNFRSF17",
    "myeloid": "LYZ CST3 FCN1 S100A8 S100A9 CD14 CD68 C1QA C1QB SPI1 FCER1A TYROBP FCER1G",
    "progenitor": "CD34 CYTL1 PRSS57 SPINK2 EGFL7",
    "plasmacytoid": "LILRA4 CLEC4C IL3RA TCF4",
    "mast": "TPSAB1 TPSB2 CPA3 MS4A2",
    "platelet": "PPBP PF4 GNG11 TUBB1",
    "erythroid": "ALAS2 AHSP CA1 GYPA",
    "epithelial": "EPCAM KRT8 KRT18 KRT19 KRT5 KRT14 KRT17",
    "stromal": "COL1A1 COL1A2 COL3A1 DCN LUM ACTA2 TAGLN RGS5",
    "endothelial": "VWF CLDN5 CDH5 PLVAP RAMP2",
    "melanocyte": "MLANA PMEL TYRP1 DCT",
}
_SETS = [T_CELL, *SHARED.values(), *OTHER_LINEAGES.values()]
_T, _SHARED, _OTHERS = 0, slice(1, 1 + len(SHARED)), slice(1 + len(SHARED), None)
EVIDENCE = np.dtype([("shares", np.float32, len(_SETS)), ("t_counts", np.float32), ("is_t", bool), ("is_other", bool)])

# Shares of a cell's counts. A T cell has about 0.003 in its markers, and ambient RNA gives others a hundredth of that.
_CLEAR_SHARE, _FAINT_SHARE = 1e-3, 3e-4
_LEAD = 3.0  # of another lineage's markers over the T-cell markers
_NEIGHBOURS, _MOST_SEARCHED, _ENOUGH_T_CELLS = 15, 2048, 200
_OF_TYPICAL = 0.25  # of the T cells' level of markers, which a cell or its neighbourhood must reach


@cache
def _markers() -> tuple[pd.Index, np.ndarray]:
    """The markers' IDs, and a table of markers by sets."""
    symbols = list(dict.fromkeys(" ".join(_SETS).split()))
    members = np.array([[gene in genes.split() for genes in _SETS] for gene in symbols], np.float32)
    return pd.Index(identify(pd.DataFrame(index=symbols)), object), members


def has_t_markers(ids: list[str]) -> bool:
    markers, members = _markers()
    return not set(markers[members[:, _T] > 0]).isdisjoint(ids)


class Lineages:
    """The markers' places among the columns of one matrix, whose genes have these human IDs."""

    def __init__(self, var: pd.DataFrame, ids: list[str]) -> None:
        ids = ids if has_t_markers(ids) else _under_other_names(var, ids)
        markers, self._members = _markers()
        self.can_tell = has_t_markers(ids)
        self.places = markers.get_indexer(pd.Index(ids, object)).astype(np.int32)
        self._has_one_marker = self._members[np.unique(self.places[self.places >= 0]), _T].sum() == 1

    def evidence(self, rows: Rows, library: np.ndarray) -> np.ndarray:
        """Each cell's share of counts in each set, and whether that alone shows a T cell, or another lineage."""
        markers, found = rows.gathered(self.places, len(self._members)), np.empty(rows.cells, EVIDENCE)
        genes = np.minimum(markers, 1) @ self._members
        found["shares"] = shares = markers @ self._members / np.maximum(library, 1).astype(np.float32)[:, None]
        found["t_counts"] = t_counts = markers @ self._members[:, _T]
        enough = np.maximum(_LEAD * shares[:, _T], _CLEAR_SHARE)
        found["is_other"] = ((genes[:, _OTHERS] >= 2) & (shares[:, _OTHERS] > enough[:, None])).any(axis=1)
        signs = t_counts if self._has_one_marker else genes[:, _T]  # a small panel may have only CD3E
        clear = (signs >= 2) & (shares[:, _T] > _CLEAR_SHARE)
        faint_but_many = (genes[:, _T] >= 3) & (shares[:, _T] > _FAINT_SHARE)
        found["is_t"] = (clear | faint_but_many) & ~found["is_other"]
        return found


def _under_other_names(var: pd.DataFrame, ids: list[str]) -> list[str]:
    """A user's own model may be of another species, or of names with a genome's prefix, as in GRCh38_CD3E."""
    symbols = [re.sub(r"^(GRC[A-Z]|HG|MM)\d+[-_]+", "", symbol.upper()) for symbol in given_names(var)[1]]
    by_symbol = identify(pd.DataFrame(index=pd.Index(symbols, object)))
    return [mouse or named or own for mouse, named, own in zip(orthologues(var), by_symbol, ids, strict=True)]


def t_cells(evidence: np.ndarray) -> np.ndarray:
    """An immune cell that its own markers leave in doubt is a T cell if its neighbours, together, have T-cell markers.

    Neighbours are found without those markers. Otherwise the cells in which they dropped out would find each other.
    """
    shares, is_t = evidence["shares"], evidence["is_t"].copy()
    if not is_t.any():
        return is_t
    level = _OF_TYPICAL * _typical_share(evidence)
    immune = shares[:, _SHARED].sum(axis=1) > _CLEAR_SHARE
    if not immune.any():  # as in a panel without such genes
        return is_t
    is_t &= shares[:, _T] > level
    in_doubt = np.flatnonzero((immune | (shares[:, _T] > level)) & ~is_t & ~evidence["is_other"])
    if len(in_doubt):
        # A sample of the cells is searched, unless that would leave too few T cells to be anyone's neighbours.
        step = min(math.ceil(immune.sum() / _MOST_SEARCHED), math.ceil(is_t.sum() / _ENOUGH_T_CELLS))
        searched = shares[np.flatnonzero(immune)[::step]]
        neighbours = Index(np.sqrt(searched[:, 1:])).nearest(np.sqrt(shares[in_doubt, 1:]), _NEIGHBOURS)
        pooled = sum(searched[column] for column in neighbours.T) / neighbours.shape[1]
        is_t[in_doubt] = pooled[:, _T] > np.maximum(level, pooled[:, _OTHERS].max(axis=1))
    return is_t


def _typical_share(evidence: np.ndarray) -> float:
    """Of the clearest T cells, and weighted by counts, so that it holds even if ambient RNA lets many others pass."""
    clear = evidence["is_t"] & (evidence["shares"][:, _T] > _CLEAR_SHARE)
    cells = np.flatnonzero(clear if clear.any() else evidence["is_t"])
    some = evidence[cells[:: math.ceil(len(cells) / _MOST_SEARCHED)]]
    return float(np.quantile(some["shares"][:, _T], 0.5, weights=some["t_counts"], method="inverted_cdf"))
