"""From whatever names a matrix gives its genes to Ensembl IDs, offline."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

ID_COLUMNS = ("gene_ids", "gene_id", "ensembl_id", "ensembl_ids", "ensembl", "feature_id", "id", "accession")
SYMBOL_COLUMNS = ("symbol", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "feature_name")

ENSEMBL_ID = re.compile(r"ENS[A-Z]{0,4}G\d{11}")
_REPEAT = re.compile(r"(.+)([.-])(\d{1,2})")


def spelling(name: str) -> str:
    """Seurat turns underscores into dashes, and R's tables turn dashes into dots. Case tells mouse from human."""
    return name.replace("_", "-").replace(".", "-").replace("|", "-").replace("ORF", "orf")


@cache
def _table() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("human.tsv.gz"), sep="\t", dtype=object, na_filter=False)


@cache
def _current() -> dict[str, str]:
    table = _table()[::-1]
    return {spelling(symbol): gene for gene, symbol in zip(table["id"], table["symbol"], strict=True) if symbol}


@cache
def _former() -> dict[str, list[str]]:
    genes: dict[str, list[str]] = {}
    for gene, aliases in zip(_table()["id"], _table()["aliases"], strict=True):
        for alias in dict.fromkeys(spelling(aliases).split()):
            genes.setdefault(alias, []).append(gene)
    return genes


def symbols_of(genes: Sequence[str]) -> list[str]:
    """The current symbol of each gene, or its own name if it has none."""
    symbols = dict(zip(_table()["id"], _table()["symbol"], strict=True))
    return [symbols.get(gene) or gene for gene in genes]


def _columns(var: pd.DataFrame, names: Sequence[str]) -> list[list[str]]:
    places = {str(column).lower(): at for at, column in enumerate(var.columns)}
    found = (var.iloc[:, places[name]].tolist() for name in names if name in places)
    return [[value if isinstance(value, str) else "" for value in column] for column in found]


def given_names(var: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The unversioned Ensembl ID and the symbol that the table gives each gene, or "" where it gives none."""
    index = [str(name) for name in var.index.tolist()]
    ids = [found[0] if (found := ENSEMBL_ID.search(name)) else "" for name in index]
    symbols = ["" if gene else name for gene, name in zip(ids, index, strict=True)]
    for column in _columns(var, ID_COLUMNS):
        ids = [
            gene or (found[0] if (found := ENSEMBL_ID.search(x)) else "") for gene, x in zip(ids, column, strict=True)
        ]
    for column in _columns(var, SYMBOL_COLUMNS):
        # Some files number their genes, and name them only in a column.
        symbols = [x if x and (not name or name.isdigit()) else name for name, x in zip(symbols, column, strict=True)]
    return ids, symbols


def resolve(symbols: Sequence[str], preferred: Mapping[str, list[str]], taken: Collection[str] = ()) -> list[str]:
    """The gene of each symbol, or "" where that is unknown or ambiguous.

    `preferred` has the genes of each spelling in a model's training data, and outranks the table. A repeated symbol
    (X, X.1, X-1) means the next of those genes if there is one, and otherwise the same gene again.
    """
    present, seen = set(symbols), Counter[str]()

    def candidates(key: str, repeat: int) -> list[str]:
        if genes := preferred.get(key):
            return [genes[min(repeat, len(genes) - 1)]]
        return [_current()[key]] if key in _current() else _former().get(key, [])

    options = []
    for symbol in symbols:
        genes = candidates(spelling(symbol), seen[symbol]) if symbol else []
        seen[symbol] += 1
        if not genes and (parts := _REPEAT.fullmatch(symbol)) and (parts[2] == "." or parts[1] in present):
            genes = candidates(spelling(parts[1]), int(parts[3]))
        options.append(genes)
    # An old symbol of several genes means the one that no other name accounts for.
    claimed = {genes[0] for genes in options if len(genes) == 1}.union(taken)
    options = [genes if len(genes) < 2 else [gene for gene in genes if gene not in claimed] for genes in options]
    return [genes[0] if len(genes) == 1 else "" for genes in options]


def identify(var: pd.DataFrame) -> list[str]:
    """The Ensembl ID of each row of a gene table. A gene without one keeps its name."""
    ids, symbols = given_names(var)
    resolved = resolve(["" if gene else symbol for gene, symbol in zip(ids, symbols, strict=True)], {}, ids)
    return [gene or found or str(name) for gene, found, name in zip(ids, resolved, var.index.tolist(), strict=True)]
