"""The arguments of `plpi iss`."""

import argparse
from typing import Any


def positions(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def add_sequencing_commands(commands: Any) -> None:
    iss = commands.add_parser("iss", help="in situ sequencing")
    actions = iss.add_subparsers(dest="action", required=True)
    decode = actions.add_parser(
        "decode",
        help="turn microscope cycles into reads and cells",
        description="Align, self-train, decode and report. No labels are needed.",
        argument_default=argparse.SUPPRESS,
    )
    add = decode.add_argument
    add(
        "--images",
        required=True,
        metavar="PATTERN",
        help="file names with {cycle}, and {channel}, {site}, {well} or {plate} where files are "
        "split that way; or a SpaceTx experiment.json",
    )
    add(
        "--channels",
        metavar="NAME=BASE,...",
        help="NAME is a file's {channel} or an index from 0; BASE is A, C, G, T, anchor or nuclei",
    )
    add("--codebook", metavar="FILE", help="CSV, TSV or starfish JSON")
    add("--out", required=True, metavar="RUN", help="the folder for the model, tables and report")
    add("--cells", metavar="PATTERN", help="label masks, with the images' {site}, {well}, {plate}")
    add("--model", metavar="RUN", help="decode with an earlier run's model, without training")
    add("--fdr", type=float, help="the false discovery rate of the accepted reads (0.03)")
    add("--ngs", metavar="FILE", help="a table of barcodes and sequencing counts to compare with")
    add("--resume", action="store_true", help="go on from the last checkpoint or finished site")
    add("--letters", type=positions, metavar="1,2,...", help="the letter that each cycle shows")
    add("--trust-channels", action="store_true", help="go on even if another order fits better")
    add = decode.add_argument_group("training").add_argument
    add("--calls", metavar="FILE", help="start from another decoder's reads: y, x, barcode, site")
    add("--iters", type=int, help="steps (2000)")
    add("--seed", type=int, help="for training and decoys (0)")
    add("--config", help="a config file, or the name of a shipped one (iss_plepi)")
    add("--cfg-options", nargs="+", action="extend", metavar="KEY=VALUE", help="override settings")

    demo = actions.add_parser("demo", help="simulate a screen and decode it, in about a minute")
    demo.add_argument("--out", default="work_dirs/demo_iss", help="default: %(default)s")
    demo.add_argument("--iters", type=int, default=1000, help="steps (%(default)s)")
