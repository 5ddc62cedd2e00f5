"""Mouse genes under the IDs of their one-to-one human orthologues."""

from functools import cache
from pathlib import Path

import pandas as pd

from .identifiers import given_names, spelling


@cache
def _human_of() -> dict[str, str]:
    table = pd.read_csv(Path(__file__).with_name("mouse.tsv.gz"), sep="\t", dtype=object, na_filter=False)
    return dict(zip([*table["id"], *map(spelling, table["symbol"])], [*table["human"]] * 2, strict=True))


def orthologues(var: pd.DataFrame) -> list[str]:
    """For each row of a table of mouse genes, the human Ensembl ID, or "" where there is no one-to-one orthologue."""
    human = _human_of().get
    return [human(gene) or human(spelling(symbol), "") for gene, symbol in zip(*given_names(var), strict=True)]


def having_orthologues() -> set[str]:
    """The human genes that a mouse gene can stand for."""
    return set(_human_of().values())
