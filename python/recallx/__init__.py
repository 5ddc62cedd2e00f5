"""Calibrated clustering and T-cell clonal expansion for single-cell RNA-seq."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .clustering.api import check_clusters as check_clusters
    from .clustering.api import cut_clusters as cut_clusters
    from .clustering.api import find_clusters as find_clusters
    from .clustering.api import find_clusters_countsplit as find_clusters_countsplit
    from .clustering.markers import find_all_markers as find_all_markers
    from .clustering.markers import find_markers as find_markers
    from .clustering.result import ClusterResult as ClusterResult
    from .clustering.stability import cluster_stability as cluster_stability
    from .data.samples import read_samples as read_samples
    from .errors import InputError as InputError
    from .errors import RecallxWarning as RecallxWarning
    from .expansion.data_format import DataFormat as DataFormat
    from .expansion.evaluate import Evaluation as Evaluation
    from .expansion.evaluate import evaluate_expansion as evaluate_expansion
    from .expansion.explain import explain_expansion as explain_expansion
    from .expansion.loading import list_models as list_models
    from .expansion.loading import load_model as load_model
    from .expansion.model import ExpansionModel as ExpansionModel
    from .expansion.predict import predict_expansion as predict_expansion
    from .expansion.summary import summarize_expansion as summarize_expansion
    from .expansion.tcr.labels import label_expansion as label_expansion
    from .expansion.training.api import cross_validate_expansion as cross_validate_expansion
    from .expansion.training.api import train_expansion as train_expansion
    from .expansion.training.recalibration import recalibrate_expansion as recalibrate_expansion
    from .expansion.training.tuning import tune_expansion as tune_expansion
    from .io.matrices import read_counts as read_counts
    from .nulls.api import estimate_negative_binomial as estimate_negative_binomial
    from .nulls.api import estimate_zi_poisson as estimate_zi_poisson
    from .nulls.api import make_knockoffs as make_knockoffs
    from .nulls.api import rzipoisson as rzipoisson
    from .report.api import write_report as write_report
    from .report.paragraph import methods_paragraph as methods_paragraph
    from .simulate import simulate_counts as simulate_counts
    from .simulate import simulate_t_cells as simulate_t_cells
    from .studies.comparisons import compare_conditions as compare_conditions
    from .studies.comparisons import compare_expansion as compare_expansion
    from .studies.mapping import Mapping as Mapping
    from .studies.mapping import map_cells as map_cells
    from .studies.reference import Reference as Reference
    from .studies.reference import make_reference as make_reference

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "clustering.api": ["check_clusters", "find_clusters", "find_clusters_countsplit", "cut_clusters"],
    "clustering.markers": ["find_all_markers", "find_markers"],
    "clustering.stability": ["cluster_stability"],
    "report.paragraph": ["methods_paragraph"],
    "report.api": ["write_report"],
    "clustering.result": ["ClusterResult"],
    "data.samples": ["read_samples"],
    "errors": ["InputError", "RecallxWarning"],
    "expansion.data_format": ["DataFormat"],
    "expansion.evaluate": ["Evaluation", "evaluate_expansion"],
    "expansion.explain": ["explain_expansion"],
    "expansion.tcr.labels": ["label_expansion"],
    "expansion.loading": ["list_models", "load_model"],
    "expansion.model": ["ExpansionModel"],
    "expansion.predict": ["predict_expansion"],
    "expansion.summary": ["summarize_expansion"],
    "expansion.training.api": ["cross_validate_expansion", "train_expansion"],
    "expansion.training.recalibration": ["recalibrate_expansion"],
    "expansion.training.tuning": ["tune_expansion"],
    "io.matrices": ["read_counts"],
    "nulls.api": ["estimate_negative_binomial", "estimate_zi_poisson", "make_knockoffs", "rzipoisson"],
    "simulate": ["simulate_counts", "simulate_t_cells"],
    "studies.mapping": ["Mapping", "map_cells"],
    "studies.reference": ["Reference", "make_reference"],
    "studies.comparisons": ["compare_conditions", "compare_expansion"],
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
