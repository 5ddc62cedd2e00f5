"""Models trained by scxpand, read without it."""

import io
import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ..data_format import DataFormat
from ..model import ExpansionModel, scorer_of
from .pickles import read_checkpoint, read_joblib

MANIFEST = "data_format.json"
FILES = (MANIFEST, "data_format.npz", "parameters.json", "model.joblib", "best_ckpt.pt")
_CLIP = 6  # scxpand documents 3
# The parts that lead to the score, in order. Decoders and auxiliary heads do not.
_CHAIN = (
    "fc_net.layers.", "fc_net.output.", "encoder.shared_net.", "encoder.latent_vec", "encoder.", "latent_layer",
    "classifier.net.",
)  # fmt: skip


def from_files(read: Callable[[str], bytes], present: Collection[str], name: str) -> ExpansionModel:
    stored, statistics = json.loads(read(MANIFEST)), np.load(io.BytesIO(read("data_format.npz")), allow_pickle=False)
    steps = DataFormat(
        genes=[str(gene) for gene in stored["gene_names"]],
        mean=statistics["genes_mu"].astype(np.float32),
        sd=statistics["genes_sigma"].astype(np.float32),
        target_sum=stored["target_sum"],
        log=stored["use_log_transform"],
        zscore=stored["use_zscore_norm"],
        clip=_CLIP,
        categories={
            column: sorted(codes, key=codes.get) for column, codes in stored.get("aux_categorical_mappings", {}).items()
        },
    )
    if not steps.mean.shape == steps.sd.shape == (len(steps.genes),):
        raise ValueError("its gene statistics do not match its genes")
    settings = json.loads(read("parameters.json"), parse_constant=str) if "parameters.json" in present else {}
    trees, tensors = "", dict[str, np.ndarray]()
    if "model.joblib" not in present:
        weights = read_checkpoint(read("best_ckpt.pt"))
        kind = "mlp" if "fc_net.input_ln.weight" in weights else "autoencoder"
        tensors = _chain(weights)
        _check_widths(kind, tensors, settings)
    elif "_Booster" in (estimator := read_joblib(read("model.joblib"))):
        kind, trees = "lightgbm", estimator["_Booster"]["_handle"]
        steps = replace(steps, as_scxpand=True)
    else:
        kind = "logistic" if estimator["loss"].startswith("log") else "svm"
        tensors = {"weight": estimator["coef_"].ravel(), "bias": estimator["intercept_"]}
    return ExpansionModel(name, kind, steps, scorer_of(kind, tensors, trees, steps.zero_row), settings=settings)


def _chain(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Layers are found by the order of their names, since dropout shifts their numbers."""

    def place(module: str) -> tuple[int, ...] | None:
        part = next((at for at, prefix in enumerate(_CHAIN) if module.startswith(prefix)), None)
        return None if part is None else (part, *map(int, re.findall(r"\d+", module)))

    modules = (name.removesuffix(".weight") for name in weights if name.endswith(".weight"))
    tensors, layer = dict[str, np.ndarray](), -1
    for _, module in sorted((found, module) for module in modules if (found := place(module))):
        weight, bias = weights[f"{module}.weight"], weights[f"{module}.bias"]
        layer += weight.ndim == 2
        parts = {"weight": weight.T, "bias": bias} if weight.ndim == 2 else {"gain": weight, "shift": bias}
        tensors |= {f"{layer}.{name}": values.astype(np.float32) for name, values in parts.items()}
    if "fc_net.input_ln.weight" in weights:  # the input norm's gain and shift fold into the first layer
        tensors["0.bias"] += np.einsum("g,gh->h", weights["fc_net.input_ln.bias"], tensors["0.weight"])
        tensors["0.weight"] *= weights["fc_net.input_ln.weight"][:, None]
    return tensors


def _check_widths(kind: str, tensors: dict[str, np.ndarray], settings: dict[str, Any]) -> None:
    found = [values.shape[1] for name, values in tensors.items() if name.endswith(".weight")]
    if kind == "mlp":
        stated, plain = [*settings["layer_units"], settings["layer_units"][-1] // 2, 1], 1
    else:
        stated, plain = (
            [*settings["encoder_hidden_dims"], settings["latent_dim"], *settings["classifier_hidden_dims"], 1],
            2,
        )
    if found != stated or sum(name.endswith(".gain") for name in tensors) != len(stated) - plain:
        raise ValueError(f"its weights, of widths {found}, are not those that parameters.json describes, {stated}")
