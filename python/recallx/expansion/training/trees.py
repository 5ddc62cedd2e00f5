"""Boosted trees, by LightGBM, on the genes that correlate most with the label in the training cells."""

import re

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...compute.threads import active_threads
from ...genes.alignment import Alignment
from ..models.trees import Trees
from .task import EarlyStopping, Task

_PARAMETERS = {
    "objective": "binary",
    "metric": "none",
    "verbosity": -1,
    "max_bin": 15,  # counts take few values, and LightGBM packs this many bins in half a byte
    "is_enable_sparse": False,
    "enable_bundle": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,  # so that the thread count changes no sum
}
_ITS_NAMES = {
    "learning_rate": "learning_rate",
    "num_leaves": "num_leaves",
    "min_cells_in_leaf": "min_data_in_leaf",
    "gene_fraction": "feature_fraction",
    "l2": "lambda_l2",
}


def fit(task: Task) -> tuple[Trees, pd.DataFrame]:
    settings, width = task.settings, len(task.steps.genes)
    genes = np.sort(np.argsort(-abs(task.correlations), kind="stable")[: settings["n_top_genes"]])
    choose = Alignment(pd.Index(genes).get_indexer(np.arange(width)).astype(np.int32), len(genes)).apply
    parameters = _PARAMETERS | {theirs: settings[ours] for ours, theirs in _ITS_NAMES.items()}
    parameters |= {"seed": task.seed % 2**31, "num_threads": active_threads()}

    def dataset(cells: np.ndarray, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        blocks = task.map(lambda rows, _: choose(rows.matrix(width)).matrix(len(genes)).copy(), cells)
        values = sp.csr_matrix(sp.vstack(list(blocks)))
        return lightgbm.Dataset(values, task.cohort.labels[cells], reference, params=parameters).construct()

    train, stopping, losses = dataset(task.train), EarlyStopping(task, []), []
    booster = lightgbm.Booster(parameters, train).add_valid(dataset(task.validation, train), "validation")

    def record(probability: np.ndarray, data: lightgbm.Dataset) -> tuple[str, float, bool]:
        if data is train:
            losses.append(
                -np.log(np.where(task.cohort.labels[task.train], probability, 1 - probability).clip(1e-15)).mean()
            )
        else:
            stopping.record(losses[-1], probability)
        return "", 0.0, True

    while not stopping.is_done(settings["n_trees"]):
        booster.update()
        booster.eval_train(record), booster.eval_valid(record)
    return Trees(
        _over_all_genes(booster.model_to_string(stopping.best), genes, width), task.steps.zero_row
    ), stopping.history()


def _over_all_genes(text: str, genes: np.ndarray, width: int) -> str:
    """The same model, taking all of the data format's genes, as LightGBM itself can still read it."""

    def renumber(line: re.Match[str]) -> str:
        return " ".join(str(genes[int(at)]) for at in line[0].split())

    header, start, trees = text.split("end of trees")[0].partition("Tree=0")
    header = re.sub(r"^(max_feature_idx|feature_names|feature_infos|tree_sizes)=.*\n", "", header, flags=re.MULTILINE)
    names, ranges = " ".join(f"Column_{at}" for at in range(width)), " ".join(["none"] * width)
    header = f"{header.strip()}\nmax_feature_idx={width - 1}\nfeature_names={names}\nfeature_infos={ranges}\n\n"
    return header + start + re.sub(r"(?<=^split_feature=).*", renumber, trees, flags=re.MULTILINE) + "end of trees\n"
