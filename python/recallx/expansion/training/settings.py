"""The settings of each kind of model, with their defaults and limits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError, check_between, check_choice, check_whole, listing
from ..model import KINDS

_PIPELINE: dict[str, Any] = {"target_sum": 10_000, "log": True, "zscore": True, "clip": 3}
_AUGMENTATION = {"mask_rate": 0.0, "noise_sd": 1e-4, "soft_loss_beta": None}
_LINEAR = _PIPELINE | _AUGMENTATION | {"epochs": 100, "patience": 3, "batch_size": 64, "l1": None, "l2": None}
_NETWORK = {
    **(_PIPELINE | _AUGMENTATION),
    **{"mask_rate": 0.1, "epochs": 50, "patience": 3, "batch_size": 256, "learning_rate": 1e-3, "weight_decay": 0.05},
    **{"dropout": 0.3, "gene_evidence": 6.0, "auxiliary": [], "auxiliary_weight": 1.0},
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "logistic": _LINEAR,
    "svm": _LINEAR,
    # Splits depend only on the order of a gene's values, so trees have no z-score.
    "lightgbm": {
        **{"target_sum": 10_000, "log": True, "n_top_genes": 1000, "n_trees": 1000, "patience": 30},
        **{"learning_rate": 0.1, "num_leaves": 8, "min_cells_in_leaf": 20, "gene_fraction": 0.2, "l2": 10.0},
    },
    "mlp": _NETWORK | {"hidden": [64, 32]},
    "autoencoder": {
        **(_NETWORK | {"hidden": [64], "latent": 32, "classifier": [16], "decoder": "shared", "loss": "mse"}),
        **{"dropout": 0.1, "reconstruction_weight": 1.0, "reconstructed_genes": 512},
    },
}


def _check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"`{name}` is {value!r}. Give true or false.")


def _check_widths(name: str, value: list[Any]) -> None:
    for width in value or [value]:
        check_whole(name, width, 2)


def _check_share(name: str, value: Any) -> None:
    if value != 1:
        check_between(name, value, 0, 1)


_RULES: list[tuple[str, Callable[[str, Any], None]]] = [
    ("log zscore", _check_flag),
    ("hidden classifier", _check_widths),
    ("gene_fraction", _check_share),
    ("target_sum clip soft_loss_beta learning_rate", partial(check_between, low=0)),
    (
        "noise_sd l1 l2 gene_evidence weight_decay auxiliary_weight reconstruction_weight",
        partial(check_between, low=0, or_low=True),
    ),
    ("mask_rate dropout", partial(check_between, low=0, high=1, or_low=True)),
    (
        "epochs patience batch_size n_top_genes n_trees min_cells_in_leaf reconstructed_genes",
        partial(check_whole, least=1),
    ),
    ("latent num_leaves", partial(check_whole, least=2)),
    ("decoder", partial(check_choice, choices=("shared", "fork"))),
    ("loss", partial(check_choice, choices=("mse", "nb", "zinb"))),
]


def settings_of(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    check_choice("kind", kind, KINDS)
    defaults, settings = DEFAULTS[kind], dict(DEFAULTS[kind])
    for name, value in given.items():
        if name not in defaults:
            raise InputError(f'The kind "{kind}" has no setting "{name}". It has {listing(defaults, 30)}.')
        if value is not None:
            settings[name] = (np.atleast_1d(value) if isinstance(defaults[name], list) else np.asarray(value)).tolist()
            for names, check in _RULES:
                if name in names.split():
                    check(name, settings[name])
    return settings
