"""Writes that either finish or leave the earlier file as it was."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from plpi_ext.errors import WriteError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARTIAL = ".partial-"


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a hidden name with the same suffix to write to; it becomes `path` on success."""
    path = Path(path)
    partial = path.with_name(f"{PARTIAL}{uuid4().hex[:8]}-{path.name}")  # hosts share process ids
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        cut_short = type(error) is OSError and error.errno is None  # as NumPy reports it
        if cut_short or error.errno in NO_ROOM:
            raise WriteError(f"cannot write {path}: {error.strerror or error}") from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partial_files(folder: Path, place: str = "**") -> None:
    """Those that killed processes have left in the subfolders that `place` matches."""
    for path in folder.glob(str(Path(place, f"{PARTIAL}*"))):
        path.unlink(missing_ok=True)


def write_json(path: str | Path, content: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def nearest_folder(path: str | Path) -> Path:
    """Where scratch files can go before `path` is made."""
    path = Path(path).absolute()
    return next(folder for folder in (path, *path.parents) if folder.is_dir())
