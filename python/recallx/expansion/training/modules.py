"""The networks in torch. They mirror models/network.py, and add what only training needs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...compute.banded import Banded, as_panels
from ...compute.rows import Rows
from ..data_format import DataFormat
from ..models.device import dense_on
from ..models.network import NORM_EPSILON, first_product

_AUXILIARY_WIDTH = 16
_FIRST_WEIGHTS_SD = 0.01
_NOISE_REFRESH = 64  # steps


@dataclass(frozen=True)
class Batch:
    """`inputs` are the cells' offsets, then the two constant rows. The autoencoder restores `counts` of `genes`."""

    inputs: Banded | Rows
    targets: np.ndarray
    categories: np.ndarray
    moments: np.ndarray | None = None
    genes: np.ndarray | None = None
    counts: np.ndarray | None = None
    library: np.ndarray | None = None


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, panels: Tensor, cells: Banded) -> Tensor:
        ctx.cells = cells
        return torch.from_numpy(cells.times(panels.detach().numpy()))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(ctx.cells.transposed_times(gradient.contiguous().numpy())), None


class _FirstLayer(nn.Module):
    """Its weights are `panels` times each gene's `attention`, by which a batch's inputs are already multiplied."""

    def __init__(self, attention: np.ndarray, width: int, noise_sd: float) -> None:
        super().__init__()
        weight = _FIRST_WEIGHTS_SD * torch.randn(len(attention), width).numpy()
        self.panels, self.bias = nn.Parameter(torch.from_numpy(as_panels(weight))), nn.Parameter(torch.zeros(width))
        self.noise_sd, self.calls, self.attention = noise_sd, 0, torch.from_numpy(attention)

    def weight(self) -> Tensor:
        return (
            self.panels.transpose(0, 1).flatten(1)[:, : len(self.bias)] * self.attention.to(self.bias.device)[:, None]
        )

    def forward(self, batch: Batch) -> Tensor:
        device, width = self.panels.device, len(self.bias)
        if isinstance(batch.inputs, Banded):
            products = _SparseProduct.apply(self.panels, batch.inputs)
        else:
            products = dense_on(device, batch.inputs, self.panels.shape[1]) @ self.panels
        products = products.transpose(0, 1).flatten(1)[:, :width]
        cells, moments = products[:-2], None if batch.moments is None else torch.as_tensor(batch.moments, device=device)
        if self.noise_sd:
            cells = cells + self.noise_sd * torch.randn_like(cells) @ self._noise_image()
        return first_product(cells, products[-2:], moments) + self.bias

    @torch.no_grad()
    def _noise_image(self) -> Tensor:
        """Unit noise in the genes leaves this layer with covariance W'W. This is its root."""
        if self.calls % _NOISE_REFRESH == 0:
            weight = self.weight()
            variances, axes = torch.linalg.eigh(weight.T @ weight)
            self.root = (axes * variances.clamp(min=0).sqrt()) @ axes.T
        self.calls += 1
        return self.root


def _blocks(widths: list[int], dropout: float) -> list[nn.Module]:
    parts = (
        (nn.Linear(inputs, outputs), nn.LayerNorm(outputs, NORM_EPSILON), nn.GELU(), nn.Dropout(dropout))
        for inputs, outputs in pairwise(widths)
    )
    return [module for block in parts for module in block]


def _head(widths: list[int], outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(*_blocks(widths, dropout), nn.Linear(widths[-1], outputs))


class _Decoder(nn.Module):
    """Each step restores a random set of genes. That estimates the loss over all of them without bias."""

    def __init__(self, steps: DataFormat, settings: dict[str, Any]) -> None:
        super().__init__()
        self.steps, self.loss = steps, settings["loss"]
        outputs, widths = {"mse": 1, "nb": 2, "zinb": 3}[self.loss], [settings["latent"], *settings["hidden"][::-1]]
        forks = outputs if settings["decoder"] == "fork" else 1
        self.trunks = nn.ModuleList(nn.Sequential(*_blocks(widths, settings["dropout"])) for _ in range(forks))
        self.weights = nn.Parameter(0.01 * torch.randn(len(steps.genes), outputs, widths[-1]))
        # The mean starts at each gene's own, theta at 1, and the extra zeros at 5%.
        mean = steps.mean if self.loss == "mse" else np.log((np.expm1(steps.mean) if steps.log else steps.mean) + 1e-4)
        self.bias = nn.Parameter(torch.from_numpy(np.column_stack([mean, 0 * mean, 0 * mean - 3])[:, :outputs].copy()))

    def forward(self, latent: Tensor, batch: Batch) -> Tensor:
        genes, counts, library = (
            torch.as_tensor(x, device=latent.device) for x in (batch.genes, batch.counts, batch.library)
        )
        hidden, scale = [trunk(latent) for trunk in self.trunks], (library / self.steps.target_sum).float()[:, None]
        heads = zip(self.weights[genes].unbind(1), self.bias[genes].unbind(1), strict=True)
        outputs = [functional.linear(hidden[at % len(hidden)], *head) for at, head in enumerate(heads)]
        if self.loss == "mse":
            return functional.mse_loss(outputs[0], (counts / scale).log1p() if self.steps.log else counts / scale)
        return -log_likelihood(counts, outputs[0] + scale.log(), *outputs[1:]).mean()


def log_likelihood(counts: Tensor, log_mean: Tensor, log_theta: Tensor, zero_odds: Tensor | None = None) -> Tensor:
    """Of the negative binomial, with extra zeros if their log-odds are given."""
    log_theta = log_theta.clamp(-9, 7)
    nb = torch.distributions.NegativeBinomial(log_theta.exp(), logits=log_mean - log_theta, validate_args=False)
    plain = nb.log_prob(counts)
    if zero_odds is None:
        return plain
    return torch.where(counts == 0, torch.logaddexp(zero_odds, plain), plain) - functional.softplus(zero_odds)


class Learner(nn.Module):
    """An MLP, or with a `latent` setting an autoencoder. Calling it gives the loss of a batch."""

    def __init__(self, steps: DataFormat, attention: np.ndarray, settings: dict[str, Any]) -> None:
        super().__init__()
        self.settings, hidden, dropout = settings, settings["hidden"], settings["dropout"]
        self.first = _FirstLayer(attention, hidden[0], settings["noise_sd"])
        self.encoder = nn.Sequential(*_blocks([1, *hidden], dropout)[1:])
        self.decoder = _Decoder(steps, settings) if "latent" in settings else None
        if self.decoder:
            self.encoder.append(nn.Linear(hidden[-1], settings["latent"]))
        width = settings.get("latent", hidden[-1])
        self.classifier = _head([width, *settings.get("classifier", [])], 1, dropout)
        heads = (_head([width, _AUXILIARY_WIDTH], len(values), dropout) for values in steps.categories.values())
        self.auxiliary = nn.ModuleList(heads)

    def forward(self, batch: Batch) -> Tensor:
        latent = self.encoder(self.first(batch))
        targets, categories = (torch.as_tensor(x, device=latent.device) for x in (batch.targets, batch.categories))
        loss = functional.binary_cross_entropy_with_logits(self.classifier(latent)[:, 0], targets.float())
        for head, codes in zip(self.auxiliary, categories, strict=True):
            summed = functional.cross_entropy(head(latent), codes, ignore_index=-1, reduction="sum")
            loss = loss + self.settings["auxiliary_weight"] * summed / len(codes)
        if self.decoder:
            loss = loss + self.settings["reconstruction_weight"] * self.decoder(latent, batch)
        return loss

    def tensors(self) -> dict[str, np.ndarray]:
        """The layers that lead to the score, as `Network` takes them."""

        def array(values: Tensor) -> np.ndarray:
            return values.detach().cpu().numpy().copy()

        tensors, layer = {"0.weight": array(self.first.weight()), "0.bias": array(self.first.bias)}, 0
        for module in (*self.encoder, *self.classifier):
            if isinstance(module, nn.Linear):
                layer += 1
                tensors |= {f"{layer}.weight": array(module.weight.T), f"{layer}.bias": array(module.bias)}
            elif isinstance(module, nn.LayerNorm):
                tensors |= {f"{layer}.gain": array(module.weight), f"{layer}.shift": array(module.bias)}
        return {name: np.ascontiguousarray(values) for name, values in tensors.items()}
