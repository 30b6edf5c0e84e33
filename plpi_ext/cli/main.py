"""`plpi train`, `plpi test`, `plpi demo` and `plpi iss`."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from plpi_ext import __version__
from plpi_ext.cli.sequencing import add_sequencing_commands
from plpi_ext.errors import DivergedError, InputError


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped config")
    parser.add_argument("--work-dir", help="where logs and checkpoints go (work_dirs/CONFIG)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_iters=100",
    )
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

    demo = commands.add_parser("demo", help="train on a small made-up set, in about five minutes")
    demo.add_argument("--out", default="work_dirs/demo", help="default: %(default)s")
    demo.add_argument("--iters", type=int, default=450, help="steps for each run (%(default)s)")
    add_sequencing_commands(commands)
    return parser


def _run_sequencing(action: str, options: dict[str, Any]) -> None:
    if not all(map(find_spec, ("charset_normalizer", "natsort", "nd2", "pandas", "tifffile"))):
        raise InputError("sequencing needs more packages; install plpi_ext with its [iss] extra")
    if action == "demo":
        from plpi_ext.demo.sequencing import run_sequencing_demo

        run_sequencing_demo(**options)
    else:
        from plpi_ext.iss.run import decode_files

        decode_files(**options)


def _run(arguments: argparse.Namespace) -> None:
    if not find_spec("mmdet"):
        raise InputError("MMDetection is not installed; install plpi_ext with its [mmdet] extra")
    options = vars(arguments)
    command = options.pop("command")
    options.pop("local_rank", None)  # torchrun sets LOCAL_RANK itself
    if command == "iss":
        _run_sequencing(options.pop("action"), options)
    elif command == "demo":
        from plpi_ext.demo.run import run_demo

        run_demo(**options)
    else:
        from plpi_ext.mmdet import jobs

        getattr(jobs, command)(**options)


def main(argv: Sequence[str] | None = None) -> None:
    try:
        _run(build_parser().parse_args(argv))
    except (InputError, DivergedError, PermissionError) as error:
        sys.exit(f"error: {error}")
