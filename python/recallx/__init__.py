"""Calibrated clustering and T-cell clonal expansion for single-cell RNA-seq."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .clustering.api import check_clusters as check_clusters
    from .clustering.api import find_clusters as find_clusters
    from .clustering.api import find_clusters_countsplit as find_clusters_countsplit
    from .clustering.api import find_markers as find_markers
    from .clustering.result import ClusterResult as ClusterResult
    from .errors import InputError as InputError
    from .errors import RecallxWarning as RecallxWarning
    from .nulls.api import estimate_negative_binomial as estimate_negative_binomial
    from .nulls.api import estimate_zi_poisson as estimate_zi_poisson
    from .nulls.api import make_knockoffs as make_knockoffs
    from .nulls.api import rzipoisson as rzipoisson
    from .simulate import simulate_counts as simulate_counts

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "clustering.api": ["check_clusters", "find_clusters", "find_clusters_countsplit", "find_markers"],
    "clustering.result": ["ClusterResult"],
    "errors": ["InputError", "RecallxWarning"],
    "nulls.api": ["estimate_negative_binomial", "estimate_zi_poisson", "make_knockoffs", "rzipoisson"],
    "simulate": ["simulate_counts"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "pl":
        return import_module(".pl", __name__)
    if name not in _HOME_OF:
        raise AttributeError(f"module 'recallx' has no attribute {name!r}")
    return getattr(import_module(f".{_HOME_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "pl", "__version__"]
