"""Framework messages that say nothing to our users."""

import contextlib
import importlib
import io
import logging
import warnings

from plpi_ext.engine.mmcv_ops import install_if_missing


def import_quietly(framework: str) -> None:
    """Import mmdet or mmseg without its notices about optional packages."""
    install_if_missing()  # before anything imports mmcv.ops
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "faster_coco_eval is not installed")
        for part in ("datasets", "evaluation", "models"):
            importlib.import_module(f"{framework}.{part}")


_NOISE = (
    "is skipped since its requires_grad=False",  # once for each of the teacher's weights
    "paramwise_options --",
    '"FileClient" will be deprecated',  # mmengine's warning about its own call
    '"HardDiskBackend" is the alias',
    "steps to skip data that has already been trained",  # our loop loads none of it
)


def is_worth_logging(record: logging.LogRecord) -> bool:
    return not any(noise in str(record.msg) for noise in _NOISE)
