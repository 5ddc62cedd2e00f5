"""Searching a kind's settings with Optuna."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...compute.threads import running
from ...errors import InputError, check_whole, require
from ...progress import say, talking
from ..model import ExpansionModel
from .api import split
from .cohort import Cohort, Source
from .fitting import check_options, finished, fit
from .settings import settings_of
from .task import Task

# A tuple is a range, searched on the log scale, and a list is a set of choices. Linear fits search their own penalties.
_LINEAR = {"mask_rate": [0.0, 0.1, 0.2, 0.3], "clip": (1.0, 10.0), "target_sum": (1e3, 1e5), "log": [True, False]}
_NETWORK = {
    "learning_rate": (1e-4, 1e-2),
    "weight_decay": (1e-3, 10.0),
    "dropout": [0.0, 0.1, 0.3, 0.5],
    "mask_rate": [0.0, 0.1, 0.2, 0.3],
    "hidden": [[64], [64, 32], [128, 64], [256, 128, 64]],
}
SPACES: dict[str, dict[str, Any]] = {
    "logistic": _LINEAR,
    "svm": _LINEAR,
    "lightgbm": {
        **{"learning_rate": (0.02, 0.3), "num_leaves": (2, 64), "min_cells_in_leaf": (5, 200)},
        **{"gene_fraction": (0.05, 1.0), "l2": (0.1, 1000.0), "n_top_genes": (100, 4000)},
    },
    "mlp": _NETWORK,
    "autoencoder": {
        **_NETWORK,
        **{"latent": (8, 64), "decoder": ["shared", "fork"], "loss": ["mse", "nb", "zinb"]},
        "reconstruction_weight": (0.1, 10.0),
    },
}


def tune_expansion(
    data: Any,
    kind: str = "logistic",
    *,
    n_trials: int = 20,
    storage: str | os.PathLike | None = None,
    client: Any = None,
    label_key: str = "expansion",
    split_by: str | Sequence[str] | None = None,
    validation: float | Sequence[str] = 0.2,
    genes: Sequence[str] | None = None,
    layer: str | None = None,
    device: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> ExpansionModel:
    """Search for the settings that do best on the validation patients, and return that model, with its `trials`.

    The first trial is the defaults. The search makes the model's own `metrics` optimistic, so judge it on new patients.

    Parameters
    ----------
    n_trials
        The number of trials in all, counting those already in `storage`.
    storage
        A file, or the URL of a database, that keeps the trials. The same call then resumes, and several processes can
        share the search. Other cells or settings start a search of their own there.
    client
        A `dask.distributed.Client` whose workers run the trials. They must all see `storage` and the path `data`.
    **settings
        Settings to hold fixed. The kind's others are searched.
    data, kind, label_key, split_by, validation, genes, layer, device, seed, n_jobs, verbose
        As in `train_expansion`.

    Examples
    --------
    >>> import recallx
    >>> len(recallx.tune_expansion(recallx.simulate_t_cells(600, 200), n_trials=3, verbose=False).trials)
    3
    """
    settings_of(kind, settings)
    check_options(kind, None, device)
    check_whole("n_trials", n_trials, 1)
    check_whole("seed", seed, 0)
    require("optuna", "Tuning")
    if client is not None and not (storage and isinstance(data, str | os.PathLike)):
        raise InputError("Workers share a search through files. Give `data` as a path, and give `storage`.")
    if storage and "://" not in str(storage):
        storage = Path(storage).expanduser().absolute()
    fixed = {name: value for name, value in settings.items() if value is not None}
    search = _Search(Source(data, label_key, split_by, genes, layer), kind, fixed, validation, storage, device, seed)
    with running(n_jobs, verbose), search.source.opened() as cohort, _quiet_optuna():
        study, cells = search.open(cohort)
        if client is not None:
            remote = replace(search, source=replace(search.source, data=Path(data).expanduser().absolute()))
            left, workers = n_trials - len(_finished(study)), len(client.nthreads()) or 1
            shares = [len(range(at, left, workers)) for at in range(min(workers, left))]
            client.gather(client.map(remote.work, shares, pure=False))
        models = dict(search.trial(study, cohort, cells) for _ in range(n_trials - len(_finished(study))))
        best = max(_finished(study), key=lambda trial: trial.value)
        chosen = settings_of(kind, fixed | best.user_attrs["settings"])
        task = Task(cohort, *cells, chosen, seed)
        model = finished(models.get(best.number) or fit(task, kind, device=device), task, device)
        rows = [
            {"trial": at + 1, "merit": x.value, **x.user_attrs["settings"]} for at, x in enumerate(_finished(study))
        ]
    return replace(model, trials=pd.DataFrame(rows).map(lambda value: str(value) if isinstance(value, list) else value))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _finished(study: Any) -> list[Any]:
    return [trial for trial in study.trials if trial.value is not None]


@dataclass(frozen=True)
class _Search:
    source: Source
    kind: str
    fixed: dict[str, Any]
    validation: float | Sequence[str]
    storage: str | os.PathLike | None
    device: str | None
    seed: int

    def open(self, cohort: Cohort) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
        """The study, and the training and validation cells."""
        import optuna
        from optuna.storages import journal
        from sqlalchemy.exc import SQLAlchemyError

        storage: Any = self.storage
        cells = split(cohort, self.validation, self.seed)
        identity = Task(cohort, *cells, settings_of(self.kind, self.fixed), self.seed).identity()
        if isinstance(storage, Path):
            if storage.is_dir() or not storage.parent.is_dir() or (storage.exists() and not _is_journal(storage)):
                raise InputError(
                    f'`storage` "{storage}" is not a file of trials. Give a new file in a folder that exists.'
                )
            lock = journal.JournalFileOpenLock(str(storage))
            storage = optuna.storages.JournalStorage(journal.JournalFileBackend(str(storage), lock))
        elif storage:
            try:
                storage = optuna.storages.RDBStorage(storage)
            except (SQLAlchemyError, ImportError) as fault:  # its text could hold the password
                raise InputError(
                    f"`storage` cannot be opened ({type(fault).__name__}). Check the URL and that its driver is "
                    "installed, or give a file name."
                ) from None
        name = "-".join([self.kind, identity, *sorted(self.fixed)])
        return optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True), cells

    def work(self, trials: int) -> None:
        with running(1, False), self.source.opened() as cohort, _quiet_optuna():
            study, cells = self.open(cohort)
            for _ in range(trials):
                self.trial(study, cohort, cells)

    def trial(
        self, study: Any, cohort: Cohort, cells: tuple[np.ndarray, np.ndarray]
    ) -> tuple[int, ExpansionModel | None]:
        """Its number, and its model if that is the best so far."""
        import optuna

        trial, done = study.ask(), len(_finished(study))
        # Seeded by the trial, so that a resumed search goes on as an unbroken one would.
        study.sampler = optuna.samplers.TPESampler(
            seed=(self.seed * 1_000_003 + trial.number) % 2**32, n_startup_trials=5
        )
        space = {name: values for name, values in SPACES[self.kind].items() if name not in self.fixed}
        chosen = {name: _suggest(trial, name, values) for name, values in space.items() if trial.number}
        settings = settings_of(self.kind, self.fixed | chosen)
        with talking(False):
            model = fit(Task(cohort, *cells, settings, self.seed), self.kind, device=self.device)
        trial.set_user_attr("settings", {name: settings[name] for name in space})
        study.tell(trial, merit := float(model.history["merit"].max()))
        say(f"Trial {done + 1}: {merit:.3f}. The best is {study.best_value:.3f}.")
        return trial.number, model if merit >= study.best_value else None


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return b'{"op_code"'.startswith(file.read(10))


def _suggest(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, list):
        texts = [str(value) for value in values]
        return values[texts.index(trial.suggest_categorical(name, texts))]
    return (trial.suggest_int if isinstance(values[0], int) else trial.suggest_float)(name, *values, log=True)
