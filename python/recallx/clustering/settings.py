"""The arguments of a clustering, checked once."""

import numbers
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..data.groups import Keys
from ..errors import InputError, check_between, check_choice, check_whole
from ..evidence.calibration import Calibration

USUAL_RESOLUTION, USUAL_GENES = 0.8, 2000


@dataclass(frozen=True, kw_only=True)
class Settings(Calibration):
    resolution_start: float | None = None
    reduction_percentage: float = 0.2
    num_clusters_start: int = 20
    dims: int | Sequence[int] | None = None
    algorithm: str = "louvain"
    use_rep: str | None = None
    n_top_genes: int = USUAL_GENES
    batch_key: Keys = None
    covariates: Keys = None
    keep_gradients: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resolution_start is not None:
            check_between("resolution_start", self.resolution_start, 0)
        check_whole("n_top_genes", self.n_top_genes, 1)
        check_between("reduction_percentage", self.reduction_percentage, 0.01, 1, or_low=True)
        check_whole("num_clusters_start", self.num_clusters_start, 1)
        check_choice("algorithm", self.algorithm, ("louvain", "leiden", "kmeans"))
        if self.dims is not None:
            for dim in np.ravel(self.dims).tolist() or [0]:
                check_whole("dims", dim, 1)

    @property
    def level_name(self) -> str:
        return "k" if self.algorithm == "kmeans" else "resolution"

    def start(self, usual: float = USUAL_RESOLUTION) -> float:
        return self.num_clusters_start if self.algorithm == "kmeans" else self.resolution_start or usual

    @property
    def columns(self) -> np.ndarray | None:
        """The components that `dims` asks for, from 0."""
        if self.dims is None:
            return None
        return np.arange(int(self.dims)) if isinstance(self.dims, numbers.Integral) else np.unique(self.dims) - 1

    def check_dims_within(self, available: int, limit: str) -> None:
        if (columns := self.columns) is not None and columns[-1] >= available:
            raise InputError(f"`dims` reaches {columns[-1] + 1}, but {limit} {available}. Lower it, or leave it out.")

    def record(self) -> dict[str, Any]:
        dims = {"dims_given": False} if self.columns is None else {"dims": self.columns + 1, "dims_given": True}
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: np.array(value, object) if np.ndim(value) else value for name, value in given.items()} | dims


class CountSplitSettings(Settings):
    """The null is the distribution under which the halves are independent."""

    def null_methods(self) -> tuple[str, ...]:
        return "NB", "Poisson"
