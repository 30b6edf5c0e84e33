"""Framework messages that say nothing to our users."""

import contextlib
import io
import logging
import warnings


def import_mmdet() -> None:
    """Import mmdet without its notices about optional packages."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "faster_coco_eval is not installed")
        import mmdet.datasets
        import mmdet.evaluation
        import mmdet.models  # noqa: F401


_NOISE = (
    "is skipped since its requires_grad=False",  # once for each of the teacher's weights
    "paramwise_options --",
    '"FileClient" will be deprecated',  # mmengine's warning about its own call
    '"HardDiskBackend" is the alias',
    "steps to skip data that has already been trained",  # our loop loads none of it
)


def is_worth_logging(record: logging.LogRecord) -> bool:
    return not any(noise in str(record.msg) for noise in _NOISE)
