"""Keeping a second run out of a folder while the first is at work in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from plpi_ext.core.ranks import from_first_rank
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import remove_partial_files

LOCK = ".lock"
# Not every folder below, since other runs may be at work in those.
OWN_PLACES = (".", "labels", "sites", "pseudo_labels/**", "evidence_cache/*/*")
PATIENCE = 8  # seconds; a killed run's data loaders hold its lock for up to five


def _remove_if_unused(folder: Path) -> None:
    if {path.name for path in folder.iterdir()} <= {LOCK}:
        (folder / LOCK).unlink(missing_ok=True)
        folder.rmdir()


def _take(folder: Path, held: ExitStack) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run needs a folder")
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        held.callback(_remove_if_unused, folder)
    try:
        with suppress(NotImplementedError):  # a file system without locks
            held.enter_context(FileLock(folder / LOCK, PATIENCE, is_singleton=True))
    except Timeout as error:
        raise InputError(f"another run is at work in {folder}; stop it, or wait for it") from error
    for place in OWN_PLACES:
        remove_partial_files(folder, place)


@contextmanager
def holding(folder: str | Path) -> Iterator[None]:
    """Lock `folder`, and clear away a killed run's partial files. Every rank calls this."""
    with ExitStack() as held:
        from_first_rank(lambda: _take(Path(folder).resolve(), held))
        yield
