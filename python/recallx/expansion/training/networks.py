"""Training the MLP and the autoencoder, with a checkpoint after each epoch."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch.optim.adamw import adamw

from ...compute.banded import Banded
from ...compute.rows import Rows
from ...data.metadata import text_column
from ...errors import InputError
from ...io.atomic import replacing
from ...progress import say
from ..models.device import torch_device
from ..models.network import Network, cell_moments, constant_rows
from .modules import Batch, Learner
from .task import EarlyStopping, Task

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
_LEAST_ATTENTION = 0.02
_LEAST_STEPS = 16  # in an epoch. A small cohort gets smaller batches.


def fit(
    task: Task, kind: str, checkpoint: str | os.PathLike | None, device: str | None
) -> tuple[Network, pd.DataFrame]:
    target = torch_device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    with _own_torch_state(target):
        run, path = _Run(task, kind, target), Path(checkpoint).expanduser() if checkpoint else None
        if path and path.exists():
            run.resume(path)
        while not run.stopping.is_done(task.settings["epochs"]):
            run.epoch()
            if path:
                run.save(path)
    return run.network(run.best), run.stopping.history()


@contextmanager
def _own_torch_state(device: torch.device) -> Iterator[None]:
    """torch gets one thread, as its sums depend on how many it has. The caller's threads and random state return."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _attention(task: Task) -> np.ndarray:
    """How freely each gene's weights move: hardly, unless the training cells tie it to the label.

    Otherwise a network learns a small cohort by heart from thousands of noise genes. As the cohort grows, ever weaker
    genes clear the bar, which is `gene_evidence` standard errors of the correlation.
    """
    evidence = (task.correlations**2 * len(task.train)) ** 2 + 1e-12
    attention = _LEAST_ATTENTION + evidence / (evidence + task.settings["gene_evidence"] ** 4)
    return (attention / attention.max() * (task.steps.sd > 0)).astype(np.float32)


class _Run:
    def __init__(self, task: Task, kind: str, device: torch.device) -> None:
        self.task, self.kind, self.device, self.stopping = task, kind, device, EarlyStopping(task, [])
        columns = {
            name: text_column(task.cohort.adata, "auxiliary", name)[task.cohort.cells]
            for name in task.settings["auxiliary"]
        }
        categories = {name: sorted(set(values[task.train]) - {""}) for name, values in columns.items()}
        if empty := [name for name, values in categories.items() if not values]:
            raise InputError(f'No training cell has a value in "{empty[0]}". Take it out of `auxiliary`.')
        task.steps = replace(task.steps, categories=categories)
        codes = [pd.Index(categories[name]).get_indexer(values) for name, values in columns.items()]
        self.codes = np.array(codes, np.int64).reshape(len(codes), len(task.cohort.cells))
        self._seed_torch(0)
        self.attention = _attention(task)
        self.learner = Learner(task.steps, self.attention, task.settings).to(device)
        self.parameters = dict(self.learner.named_parameters())
        self.moments = {f"{order}.{name}": torch.zeros_like(x) for order in "12" for name, x in self.parameters.items()}
        self.moments |= {f"steps.{name}": torch.zeros((), device=device) for name in self.parameters}
        self.best: dict[str, np.ndarray] = {}

    def _seed_torch(self, epoch: int) -> None:
        """Only the generators that `_own_torch_state` restores."""
        seed = int(np.random.SeedSequence([self.task.seed, epoch]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def network(self, tensors: dict[str, np.ndarray]) -> Network:
        return Network(tensors, self.task.steps.zero_row, input_norm=self.kind == "mlp")

    def epoch(self) -> None:
        task, number = self.task, len(self.stopping.rows)
        total, steps = torch.zeros((), device=self.device), 0
        self._seed_torch(number + 1)
        self.learner.first.calls = 0
        size = min(task.settings["batch_size"], math.ceil(len(task.train) / _LEAST_STEPS))
        for batch in task.batches(number, size, self._batch):
            (loss := self.learner(batch)).backward()
            self._update()
            total += loss.detach()  # a list of small tensors would keep the heap from shrinking
            steps += 1
        if not np.isfinite(mean_loss := total.item() / steps):
            raise InputError("Training diverged. Lower `learning_rate`.")
        tensors = self.learner.tensors()
        if self.stopping.record(mean_loss, task.scores(self.network(tensors).score)):
            self.best = tensors
        say(f"Epoch {number + 1}: loss {mean_loss:.3f}, validation AUROC {self.stopping.rows[-1]['AUROC']:.3f}")

    @torch.no_grad()
    def _update(self) -> None:
        """torch's AdamW as a function. Its class imports torch's compiler: a first fit of 2.7 s then takes 4.2 s."""
        settings = self.task.settings
        matrices = [name for name, values in self.parameters.items() if "bias" not in name and values.ndim > 1]
        vectors = [name for name in self.parameters if name not in matrices]
        for names, decay in ((matrices, settings["weight_decay"]), (vectors, 0)):
            values: list[Any] = [self.parameters[name] for name in names]
            first, second, steps = ([self.moments[f"{part}.{name}"] for name in names] for part in ("1", "2", "steps"))
            gradients = [own.grad for own in values]
            adamw(
                values, gradients, first, second, [], steps, lr=settings["learning_rate"], weight_decay=decay, **_ADAM
            )
        self.learner.zero_grad()

    def _batch(self, counts: Rows, cells: np.ndarray, rng: np.random.Generator) -> Batch:
        task, zero_row = self.task, self.task.steps.zero_row
        width, extra = len(zero_row), {}
        if self.kind == "autoencoder":
            genes = np.sort(rng.choice(width, min(task.settings["reconstructed_genes"], width), replace=False))
            extra = {"genes": genes, "counts": counts.dense(genes, width), "library": counts.totals()}
        offsets = task.masked(counts, rng)
        if self.kind == "mlp":
            extra = {"moments": cell_moments(offsets, zero_row)}
        every_gene = np.arange(width, dtype=np.uint32)
        inputs = Rows(
            np.concatenate([offsets.values, *constant_rows(zero_row)]),
            np.concatenate([offsets.genes, every_gene, every_gene]),
            np.append(offsets.starts, offsets.starts[-1] + [width, 2 * width]),
        )
        inputs.values[:] *= self.attention[inputs.genes]
        return Batch(
            Banded(inputs, width) if self.device.type == "cpu" else inputs,
            task.targets[cells],
            self.codes[:, cells],
            **extra,
        )

    def _identity(self) -> str:
        return self.task.identity(ignoring=("epochs", "patience"))

    def save(self, path: Path) -> None:
        best = {f"best.{name}": torch.from_numpy(values) for name, values in self.best.items()}
        notes = {"identity": self._identity(), "history": json.dumps(self.stopping.rows)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            safetensors.torch.save_file(self.learner.state_dict() | self.moments | best, scratch, notes)

    def resume(self, path: Path) -> None:
        try:
            with safetensors.safe_open(path, "pt") as file:
                notes, saved = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError, OSError:
            notes = {}
        if notes.get("identity") != self._identity():
            raise InputError(
                f'`checkpoint` "{path}" is not from a run with these cells, settings and seed. Choose another file '
                "name, or delete that file."
            )
        self.learner.load_state_dict({name: saved[name] for name in self.parameters})
        self.moments = {name: saved[name].to(self.device).clone() for name in self.moments}
        self.best = {name[5:]: values.numpy().copy() for name, values in saved.items() if name.startswith("best.")}
        self.stopping.rows = json.loads(notes["history"])
        say(f"Resuming after epoch {len(self.stopping.rows)}.")
