"""Which features of a matrix are genes, and not antibodies, hashtags, guides or peaks."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from ..errors import InputError, listing
from ..progress import counted, say

_KIND_COLUMN = re.compile(r"feature.?(bio)?types?.*|type|modality|assay", re.IGNORECASE)
TENX_KINDS = ("Gene Expression", "Antibody Capture")
_GENE_KIND = re.compile(r"gene.?expression|gex|rna", re.IGNORECASE)
# The same columns may hold biotypes, such as protein_coding, so other kinds are known by name.
_OTHER_KIND = re.compile(
    r".*capture|antibod.*|protein.expression|proteins?|prot|adt|hto|custom|peaks|atac|.*(control.*|codeword)",
    re.IGNORECASE,
)
# As BioLegend, BD, Cell Ranger and many labs name them. No gene is named so.
_OTHER_NAME = re.compile(
    r"TotalSeq|AbO$|[-_.](ADT|HTO|PROT)$|^(ADT|adt|HTO|CITE|prot|[Aa]nti)[-_.:]|[Ii]sotype|^IgG.*(ontrol|trl)"
    r"|^(HTO|[Hh]ashtag|CMO3)[-_.]?\d+$"
    r"|sgRNA|[-_.]guide|^[Nn]on.?[Tt]argeting"
    r"|^chr\w+[-:]\d+-\d+$|^NegControl|^BLANK[-_]\d"
)
_IN_OTHER_NAMES = (
    "TotalSeq", "AbO", "ADT", "adt", "HTO", "PROT", "CITE", "prot", "nti", "sotype", "IgG", "ashtag", "CMO3", "sgRNA",
    "guide", "argeting", "chr", "NegControl", "BLANK",
)  # fmt: skip


def are_genes(var: pd.DataFrame) -> np.ndarray:
    """By a column of feature types, or else by name."""
    for name, column in var.items():
        if _KIND_COLUMN.fullmatch(str(name)) or (len(column) and _plain(column.iloc[0]) in TENX_KINDS):
            codes, kinds = pd.factorize(column)
            genes = np.array([bool(_GENE_KIND.fullmatch(_plain(kind))) for kind in kinds], bool)
            others = np.array([bool(_OTHER_KIND.fullmatch(_plain(kind))) for kind in kinds], bool)
            if genes.any() or others.any():
                blank = np.asarray(kinds, object) == ""
                return np.append(genes | blank if genes.any() else ~others, True)[codes]
    return _named_as_genes(var.index.astype(str).to_numpy(object, na_value=""))


def _plain(kind: object) -> str:
    """Old files hold bytes, or the text that Python prints for them."""
    return re.sub(r"^b'(.*)'$", r"\1", str(kind))


def _named_as_genes(names: np.ndarray) -> np.ndarray:
    """Plain words are searched for in all names at once, which takes a tenth of the time of the pattern on each."""
    text, genes = "\0".join(names), np.ones(len(names), bool)
    places = sorted(found.start() for word in _IN_OTHER_NAMES for found in re.finditer(word, text))
    for row in np.cumsum([text.count("\0", *between) for between in pairwise([0, *places])], dtype=int):
        genes[row] = not _OTHER_NAME.search(names[row])
    return genes


def check_some_genes(var: pd.DataFrame, genes: np.ndarray, source: str) -> None:
    """Say which features are left out."""
    if genes.all():
        return
    names = listing(var.index[~genes], 3)
    others = f"{counted((~genes).sum(), 'feature')} such as antibodies, hashtags or guides ({names})"
    if not genes.any():
        raise InputError(f"{source} has no gene expression, only {others}. Give the counts of genes.")
    say(f"Using gene expression only, and leaving out {others}.")
