"""The arguments of a knockoff test, checked once."""

import math
from dataclasses import dataclass

from ..errors import InputError, check_between, check_choice, check_whole
from ..nulls.model import NULL_METHODS
from ..progress import counted


@dataclass(frozen=True)
class Calibration:
    null_method: str
    q: float
    seed: int

    def __post_init__(self) -> None:
        check_choice("null_method", self.null_method, self.null_methods())
        check_between("q", self.q, 0, 1)
        check_whole("seed", self.seed, 0)

    def null_methods(self) -> tuple[str, ...]:
        return NULL_METHODS

    def check_enough_genes(self, genes: int, copies: float) -> None:
        """With `copies` knockoffs a gene, the filter selects none or at least 1 / (copies * q)."""
        if genes < (least := max(math.ceil(1 / (copies * self.q) - 1e-9), 1)):
            raise InputError(
                f"`adata` has {counted(genes, 'variable gene')}, and at `q` = {self.q} the test cannot "
                f"select fewer than {least}. Give more genes, or raise `q`."
            )
