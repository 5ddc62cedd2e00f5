"""How a model knows the cells and the patients that it was fitted to, without keeping their counts or names."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..compute.rows import Rows
from ..compute.threads import kernel
from ..data.metadata import text_column
from ..genes.identifiers import symbols_of
from .annotations import person_columns
from .data_format import DataFormat
from .model import ExpansionModel

_BANDS, _BAND_GENES = 4, 40
_LEAST_DETECTED = 12  # with fewer genes in a band, different cells would share its hash
_LEAST_CELLS = 3  # recognised, to show that a patient is an old one under a new name
_OFTEN_DROPPED = re.compile(r"RP[LS]P?\d|MT-|MALAT1$", re.IGNORECASE)


def bands_of(steps: DataFormat) -> np.ndarray:
    """Each gene's band, or -1. The bands are the most expressed genes, which no filter of rare genes removes."""
    ranked = np.argsort(-steps.mean, kind="stable")[: 4 * _BANDS * _BAND_GENES]
    symbols = symbols_of([steps.genes[at] for at in ranked])
    ranked = ranked[[not _OFTEN_DROPPED.match(symbol) for symbol in symbols]][: _BANDS * _BAND_GENES]
    bands = np.full(len(steps.genes), -1, np.int8)
    for band, genes in enumerate(np.array_split(ranked, max(len(ranked) // _BAND_GENES, 1))):
        bands[genes] = band
    return bands


def fingerprints(counts: Rows, bands: np.ndarray) -> np.ndarray:
    """Cells by bands: a hash of the aligned counts, or 0 if they are too few. Any one band identifies a cell."""
    return _fingerprints(*counts, bands, max(bands.max() + 1, 1))


def remembering(
    model: ExpansionModel, prints: np.ndarray, adata: Any, cells: np.ndarray, split_by: list[str]
) -> ExpansionModel:
    """The model, knowing also these cells of `adata` and their patients."""
    people = person_columns(adata)
    keys = [columns for columns in (people, people[-1:], split_by) if columns]
    hashes = [_hashes(model, adata, columns)[cells] for columns in keys]
    patients = np.unique(np.concatenate([model.training_patients, *hashes]))
    return replace(
        model,
        training_cells=np.union1d(model.training_cells, prints[prints != 0]),
        training_patients=patients[patients != 0],
        patient_keys=model.patient_keys + [list(key) for key in dict.fromkeys(map(tuple, keys))],
    )


def of_training_patients(model: ExpansionModel, adata: Any, trained: np.ndarray) -> np.ndarray:
    """Whether each cell's patient has the name of a training patient, or has cells that `trained` the model."""
    known = np.zeros(adata.n_obs, bool)
    if columns := next((columns for columns in model.patient_keys if set(columns) <= set(adata.obs.columns)), None):
        known = np.isin(_hashes(model, adata, columns), model.training_patients)
    if columns := person_columns(adata):
        patients = _hashes(model, adata, columns)
        recognised = pd.Series(trained).groupby(patients).transform("sum").to_numpy()
        known |= (recognised >= _LEAST_CELLS) & (patients != 0)
    return known


def _hashes(model: ExpansionModel, adata: Any, columns: list[str]) -> np.ndarray:
    """Of each cell's values, or 0 if one is missing. With the salt, two models never show shared patients."""
    salt = hashlib.sha256(model.data_format.mean.tobytes()).digest()

    def hashed(values: Iterable[str]) -> int:
        text = repr(list(zip(columns, values, strict=True))).casefold()
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=salt).digest(), signed=True)

    codes, groups = pd.MultiIndex.from_arrays([text_column(adata, "data", name) for name in columns]).factorize()
    return np.array([hashed(values) if all(values) else 0 for values in groups], np.int64)[codes]


@kernel
def _fingerprints(
    values: np.ndarray, genes: np.ndarray, starts: np.ndarray, bands: np.ndarray, n_bands: int
) -> np.ndarray:
    prints, detected = np.zeros((len(starts) - 1, n_bands), np.uint64), np.zeros(n_bands, np.int64)
    for cell in range(len(prints)):
        detected[:] = 0
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            band = bands[genes[at]]
            if band >= 0:
                pair = np.uint64(genes[at]) << np.uint64(32) | np.uint64(np.int32(values[at]))
                mixed = pair * np.uint64(0x9E3779B97F4A7C15)
                prints[cell, band] += (mixed ^ mixed >> np.uint64(32)) * mixed
                detected[band] += 1
        for band in range(n_bands):
            if detected[band] < _LEAST_DETECTED:
                prints[cell, band] = 0
    return prints.view(np.int64)
