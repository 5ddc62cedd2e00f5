"""Reading the numbers out of joblib files and torch checkpoints, without running anything that they name.

Each name that scxpand's files may hold stands for an inert class or for a function of this module. Any other name
ends the reading. Neither joblib, scikit-learn nor torch is imported.
"""

import io
import math
import pickle
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np


class Record(dict):
    """Stands for an object of any allowed class, and keeps its attributes as items."""

    __hash__ = object.__hash__  # type: ignore[assignment]  # NumPy's scalars occur as keys

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code


class _InlineArray(Record):
    pass


def _tensor(
    read: Callable[[], np.ndarray], offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> np.ndarray:
    size = (storage := read()).itemsize  # NumPy checks that the view lies inside the buffer
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


_INERT = """collections.OrderedDict collections.defaultdict numpy.ndarray numpy.core.multiarray.scalar
    numpy._core.multiarray.scalar _codecs.encode sklearn.linear_model._stochastic_gradient.SGDClassifier
    _loss.CyHalfBinomialLoss sklearn._loss._loss.CyHalfBinomialLoss sklearn.linear_model._sgd_fast.Hinge
    sklearn.linear_model._sgd_fast.SquaredHinge sklearn.linear_model._sgd_fast.ModifiedHuber
    sklearn.linear_model._sgd_fast.Log lightgbm.sklearn.LGBMClassifier lightgbm.basic.Booster
    sklearn.preprocessing._label.LabelEncoder collections.Counter builtins.dict builtins.list __builtin__.dict"""
_ALLOWED: dict[str, Any] = dict.fromkeys(_INERT.split(), Record) | {
    "numpy.dtype": _Dtype,
    "joblib.numpy_pickle.NumpyArrayWrapper": _InlineArray,
    "torch._utils._rebuild_tensor_v2": lambda *arguments: partial(_tensor, *arguments),
    **{"torch.FloatStorage": "<f4", "torch.DoubleStorage": "<f8", "torch.LongStorage": "<i8"},
}


class _Reader(pickle._Unpickler):
    """The unpickler that is written in Python, since joblib puts the bytes of arrays between the opcodes."""

    dispatch: ClassVar[dict[int, Callable[..., None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, content: bytes, read_storage: Callable[[str], bytes] | None = None) -> None:
        self._file, self._read_storage = io.BytesIO(content), read_storage
        super().__init__(self._file)

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise ValueError(f"its pickle names {module}.{name}, which no scxpand model needs and was not run")
        return _ALLOWED[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> Callable[[], np.ndarray]:
        if (read := self._read_storage) is None:
            raise ValueError("its pickle refers to data outside it")
        return lambda: np.frombuffer(read(pid[2]), pid[1])

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if not isinstance(target, Record | _Dtype):
            raise ValueError("its pickle alters something that is not data")
        target.__setstate__(state)
        if isinstance(target, _InlineArray):
            if target.get("numpy_array_alignment_bytes"):
                self._file.read(self._file.read(1)[0])
            dtype, shape = np.dtype(target["dtype"].code), target["shape"]
            values = np.frombuffer(self._file.read(math.prod(shape) * dtype.itemsize), dtype)
            self.stack[-1] = values.reshape(shape, order=target["order"])

    dispatch[pickle.BUILD[0]] = _build


def read_joblib(content: bytes) -> Record:
    return _Reader(content).load()


def read_checkpoint(content: bytes) -> dict[str, np.ndarray]:
    """The weights. The optimiser's tensors, which are twice their size, are never read."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    root = archive.namelist()[0].split("/")[0]
    saved = _Reader(archive.read(f"{root}/data.pkl"), lambda key: archive.read(f"{root}/data/{key}")).load()
    return {name: tensor() for name, tensor in saved["model_state_dict"].items() if name != "_metadata"}
