"""Arrays kept on disk for random access, in a file that even a killed run leaves no trace of."""

import os
import weakref
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAPPED = 256  # arrays at a time; each holds a file descriptor


class ScratchArrays:
    """A key keeps its first array's shape and type."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[Hashable, tuple[Any, ...]] = {}
        self._mapped = lru_cache(MAPPED)(lambda *place, file=self._file: np.memmap(file, *place))

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __setitem__(self, key: Hashable, array: NDArray[Any]) -> None:
        end = self._file.seek(0, os.SEEK_END)
        _, _, offset, _ = self._places.setdefault(
            key, (array.dtype, "r+", end + -end % 64, array.shape)
        )
        self._file.seek(offset)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()

    def __getitem__(self, key: Hashable) -> NDArray[Any]:
        return self._mapped(*self._places[key])
