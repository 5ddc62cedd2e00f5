"""Which cells show, by their lineage markers, that they are not T cells."""

from functools import cache

import numpy as np
import pandas as pd

from ..compute.rows import Rows
from ..genes.alignment import Catalogue

# T cells come first. NK cells transcribe CD2, CD7, CD247, CD8A and the TCR beta constant genes, so those are absent.
MARKERS = {
    "T": "CD3D CD3E CD3G TRAC CD8B CD5 CD40LG",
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
_LEAST_GENES, _LEAST_SHARE, _LEAD = 2, 1e-3, 3.0


@cache
def _markers() -> tuple[Catalogue, np.ndarray]:
    """The markers, and a table of markers by lineages."""
    lineages = [genes.split() for genes in MARKERS.values()]
    symbols = list(dict.fromkeys(gene for genes in lineages for gene in genes))
    return Catalogue(symbols), np.array([[gene in genes for genes in lineages] for gene in symbols], np.float32)


class Lineages:
    """The markers' places among the columns of one matrix."""

    def __init__(self, var: pd.DataFrame) -> None:
        catalogue, self._members = _markers()
        self.places = catalogue.align(var).targets

    def are_other(self, rows: Rows, library: np.ndarray) -> np.ndarray:
        """It takes several markers of one other lineage, above ambient levels, and well above the T-cell markers.

        So a cell is never excluded for lacking CD3 alone.
        """
        markers = rows.gathered(self.places, len(self._members))
        counts, genes = markers @ self._members, (markers > 0) @ self._members
        enough = np.maximum(_LEAD * counts[:, 0], _LEAST_SHARE * library)
        return ((genes[:, 1:] >= _LEAST_GENES) & (counts[:, 1:] > enough[:, None])).any(axis=1)
