"""Fitting a model's probabilities to the user's own labelled cells."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ...compute.threads import running
from ...errors import InputError, warn
from ...io.matrices import opened
from ...progress import counted, say
from ..annotations import groups_of, person_columns
from ..evaluate import score_labelled
from ..loading import load_model
from ..metrics import auroc
from ..model import ExpansionModel
from ..seen import bands_of, remembering
from .calibration import calibrate

_LEAST_OF_EACH_CLASS = 10
_CERTAIN = 1e-15


def recalibrate_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "gene_sets",
    *,
    label_key: str = "expansion",
    include_training: bool | str = False,
    min_overlap: float = 0.5,
    species: str = "human",
    layer: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ExpansionModel:
    """A copy of the model whose probabilities fit your labelled cells. It ranks cells as before.

    The share of expanded cells differs between tissues and with the number of cells sequenced, so a few samples with
    TCRs can set the scale for the rest of a study. `evaluate_expansion` then counts these patients as training ones.

    Parameters
    ----------
    data, model, label_key, include_training, min_overlap, species, layer, n_jobs, verbose
        As in `evaluate_expansion`.

    Examples
    --------
    >>> import recallx
    >>> recalibrate_expansion(recallx.simulate_t_cells(600), verbose=False).name
    'gene_sets, recalibrated'
    """
    model = load_model(model, verbose=verbose)
    if not len(model.gene_bands):
        model = replace(model, gene_bands=bands_of(model.data_format))
    with running(n_jobs, verbose), opened(data) as adata:
        cells, labels, scores = score_labelled(adata, model, label_key, include_training, min_overlap, species, layer)
        if min(labels.sum(), (1 - labels).sum()) < _LEAST_OF_EACH_CLASS:
            raise InputError(
                f"`data` has {labels.sum():,.0f} expanded and {(1 - labels).sum():,.0f} other labelled cells. Give at "
                f"least {_LEAST_OF_EACH_CLASS} of each."
            )
        columns = person_columns(adata)
        patients = pd.factorize(groups_of(adata, "data", columns, cells))[0] if columns else np.zeros(len(cells), int)
        odds = logit(scores.probability[cells].clip(_CERTAIN, 1 - _CERTAIN))
        slope, intercept = calibrate(odds, labels, patients)
        say(f"Recalibrated on {counted(len(cells), 'cell')}: log-odds become {slope:.2f} x {intercept:+.2f}.")
        if (area := auroc(labels, odds)) < 0.5:
            warn(f"The model ranks these cells worse than chance (AUROC {area:.2f}). Train one on them instead.")
        model = replace(
            model,
            name=model.name.removesuffix(", recalibrated") + ", recalibrated",
            calibration=(slope * model.calibration[0], slope * model.calibration[1] + intercept),
            metrics=pd.DataFrame(),  # they were of the earlier calibration
        )
        return remembering(model, scores.fingerprints[cells], adata, cells, [])
