"""The `plpi` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from plpi_ext import __version__
from plpi_ext.cli.detection import add_detection_commands
from plpi_ext.cli.extras import EXTRAS, how_to_install
from plpi_ext.cli.segmentation import add_segmentation_commands
from plpi_ext.cli.sequencing import add_sequencing_commands
from plpi_ext.errors import DivergedError, InputError, WriteError
from plpi_ext.io.atomic import NO_ROOM
from plpi_ext.io.config_paths import is_detectron2
from plpi_ext.io.run_folders import config_and_checkpoint

# The extras that a command needs, and the module and function that get its flags.
COMMANDS = {
    "demo": ("mmdet", "demo.run", "run_demo"),
    "detect train": ("mmdet", "detect.training", "train_files"),
    "detect predict": ("mmdet", "detect.prediction", "predict_files"),
    "doctor": ("", "cli.doctor", "examine"),
    "split": ("", "io.folds", "split_annotations"),
    "iss decode": ("mmdet iss", "iss.run", "decode_files"),
    "iss demo": ("mmdet iss", "demo.sequencing", "run_sequencing_demo"),
    "segment train": ("mmseg seg", "segment.training", "train_files"),
    "segment predict": ("mmseg seg", "segment.prediction", "predict_files"),
    "segment demo": ("mmseg seg", "demo.segmentation", "run_segmentation_demo"),
}
SHARED_OUT = ("detect train", "iss decode", "segment train")


def _add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_iters=100",
    )


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped config")
    parser.add_argument("--work-dir", help="where logs and checkpoints go (work_dirs/CONFIG)")
    _add_overrides(parser)
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("plpi", description="Better pseudo-labels from side evidence.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser("train", help="train a config")
    _add_run_arguments(train)
    train.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from the work folder's last checkpoint, or from the one given",
    )
    train.add_argument("--amp", action="store_true", help="use mixed precision (precision=auto)")
    train.add_argument("--auto-scale-lr", action="store_true", help="scale the rate by the batch")

    test = commands.add_parser("test", help="score a checkpoint")
    _add_run_arguments(test)
    test.add_argument("checkpoint")
    test.add_argument("--out", metavar="FILE.json", help="also write COCO results here")
    test.add_argument("--show-dir", help="also draw the predictions into this folder")

    demo = commands.add_parser("demo", help="train on a small made-up set, in 5 to 15 minutes")
    demo.add_argument("--out", default="work_dirs/demo", help="default: %(default)s")
    demo.add_argument("--iters", type=int, default=450, help="steps for each run (%(default)s)")

    export = commands.add_parser("export", help="write a run's teacher as an ordinary model")
    export.add_argument("run", metavar="RUN", help="a finished run's folder, or a checkpoint in it")
    export.add_argument("--out", metavar="DIR", help="for the config and the weights")
    export.add_argument("--pseudo-labels", metavar="FILE.json", help="write those, as COCO JSON")
    export.add_argument("--config", help="by default, the one that was saved with the run")
    _add_overrides(export)

    commands.add_parser("doctor", help="say what is installed, what works, and how to mend it")
    add_detection_commands(commands)
    add_sequencing_commands(commands)
    add_segmentation_commands(commands)
    return parser


def _require(extra: str) -> None:
    if missing := [module for module in EXTRAS[extra] if not find_spec(module)]:
        raise InputError(f"{missing[0]} is not installed; {how_to_install(extra)}")


def _adapter_of(config: str, options: Sequence[str]) -> str:
    if is_detectron2(config):
        return "d2"
    _require("mmseg" if find_spec("mmseg") and not find_spec("mmdet") else "mmdet")
    from plpi_ext.engine.jobs import adapter_of

    return adapter_of(config, options)


def _join_torchrun(command: str, options: dict[str, Any]) -> bool:
    """Work with torchrun's other processes, if any. Returns whether this one should keep quiet."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        return False
    if "launcher" in options:
        options["launcher"] = options["launcher"].replace("none", "pytorch")
        return False
    if command not in SHARED_OUT:
        raise InputError(f"plpi {command} runs in one process; leave out torchrun")
    from plpi_ext.core.ranks import join_processes, rank

    join_processes()
    return rank() > 0


def _run(arguments: argparse.Namespace) -> None:
    options = vars(arguments)
    command = " ".join(filter(None, (options.pop("command"), options.pop("action", None))))
    options.pop("local_rank", None)  # torchrun sets LOCAL_RANK itself
    if command in COMMANDS:
        extras, module, function = COMMANDS[command]
    else:
        if command == "export":
            found = config_and_checkpoint(options.pop("run"), options.pop("config"))
            options["config"], options["checkpoint"] = map(str, found)
        extras = _adapter_of(options["config"], options["cfg_options"])
        module, function = f"{extras}.{'export' if command == 'export' else 'jobs'}", command
    for extra in extras.split():
        _require(extra)
    job = getattr(import_module(f"plpi_ext.{module}"), function)
    with redirect_stdout(io.StringIO() if _join_torchrun(command, options) else sys.stdout):
        job(**options)


def main(argv: Sequence[str] | None = None) -> None:
    try:
        _run(build_parser().parse_args(argv))
    except (InputError, DivergedError, OSError) as error:
        full = isinstance(error, WriteError) or getattr(error, "errno", None) in NO_ROOM
        advice = ". Finished work is intact; make room, and go on (with --resume, if it has that)"
        sys.exit(f"error: {error}{advice * full}")
