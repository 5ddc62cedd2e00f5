"""Slices of gzipped HDF5 vectors, on many threads at once.

HDF5 inflates under one global lock, with zlib, which takes 2.3 times as long as ISA-L.
"""

from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

_GZIP, _SHUFFLED_GZIP = [h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]


def quickly_sliced(vector: Any) -> Any:
    """A vector of any other kind is left as it is."""
    if not isinstance(vector, h5py.Dataset) or vector.ndim != 1 or vector.dtype.kind not in "iuf":
        return vector
    layout = vector.id.get_create_plist()
    filters = [layout.get_filter(at)[0] for at in range(layout.get_nfilters())]
    return _Gzipped(vector, filters == _SHUFFLED_GZIP) if filters in (_GZIP, _SHUFFLED_GZIP) else vector


class _Gzipped:
    def __init__(self, vector: h5py.Dataset, shuffled: bool) -> None:
        self._vector, self._shuffled, self._length = vector, shuffled, vector.chunks[0]
        self.shape, self.dtype = vector.shape, vector.dtype

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.shape[0])
        values = np.empty(stop - start, self.dtype)
        for first in range(start - start % self._length, stop, self._length):
            part = self._chunk(first)[max(start - first, 0) : stop - first]
            values[max(first - start, 0) :][: len(part)] = part
        return values

    def _chunk(self, first: int) -> np.ndarray:
        skipped_filters, packed = self._vector.id.read_direct_chunk((first,))
        if skipped_filters:
            return self._vector[first : first + self._length]
        size = self.dtype.itemsize
        raw = np.frombuffer(isal_zlib.decompress(packed, bufsize=self._length * size), np.uint8)
        return (raw.reshape(size, -1).T.ravel() if self._shuffled else raw).view(self.dtype).reshape(self._length)
