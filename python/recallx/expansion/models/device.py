"""The networks on a torch device, where dense batches are quicker than sparse ones."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...compute.rows import Rows
from ...errors import InputError
from .network import NORM_EPSILON, Network


def torch_device(name: str) -> torch.device:
    """With its index, so that other threads use the same GPU."""
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except RuntimeError, AssertionError, TypeError, ImportError:
        raise InputError(f'`device` is "{name}", which torch cannot use here. Give "cpu", or leave it out.') from None
    return probe.device


def dense_on(device: torch.device, rows: Rows, width: int) -> Tensor:
    """Only the non-zeros travel."""
    values, genes, starts = (
        torch.as_tensor(part, device=device) for part in (rows.values, rows.genes.view(np.int32), rows.starts)
    )
    dense = torch.zeros(rows.cells, width, device=device)
    dense[torch.repeat_interleave(starts.diff(), output_size=len(values)), genes.long()] = values
    return dense


class DeviceNetwork(Network):
    """Its weights move to the device when it first scores, which with Dask is on a worker."""

    def __init__(self, network: Network, device: str) -> None:
        vars(self).update(vars(network))
        self._device = torch_device(device)

    @cached_property
    def _on_device(self) -> dict[str, Tensor]:
        arrays = self.tensors | {"zero_row": self._zero_row}
        return {name: torch.tensor(values, dtype=torch.float32, device=self._device) for name, values in arrays.items()}

    def score(self, offsets: Rows) -> np.ndarray:
        tensors = self._on_device
        hidden = dense_on(self._device, offsets, len(self._zero_row)) + tensors["zero_row"]
        if self._input_norm:
            hidden = functional.layer_norm(hidden, hidden.shape[1:], eps=NORM_EPSILON)
        for layer in range(self._depth):
            hidden = hidden @ tensors[f"{layer}.weight"] + tensors[f"{layer}.bias"]
            if f"{layer}.gain" in tensors:
                affine = tensors[f"{layer}.gain"], tensors[f"{layer}.shift"]
                hidden = functional.gelu(functional.layer_norm(hidden, hidden.shape[1:], *affine, NORM_EPSILON))
        return hidden[:, 0].cpu().numpy().astype(float)
