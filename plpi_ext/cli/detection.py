"""The arguments of `plpi detect` and `plpi split`."""

import argparse
from typing import Any


def add_detection_commands(commands: Any) -> None:
    detect = commands.add_parser("detect", help="detection on your own images")
    actions = detect.add_subparsers(dest="action", required=True)
    train = actions.add_parser(
        "train",
        help="learn from a few labelled images and many without labels",
        description="LABELS is a COCO file, or a folder of Pascal VOC or YOLO files.",
        argument_default=argparse.SUPPRESS,
    )
    add = train.add_argument
    add("--annotations", required=True, metavar="LABELS")
    add("--images", required=True, metavar="DIR", help="the images that the labels name")
    add("--unlabelled", metavar="DIR", help="by default, those of --images that have no labels")
    add("--val-annotations", metavar="LABELS", help="to score against, and not to train on")
    add("--val-images", metavar="DIR", help="their images, if those are not among --images")
    add("--names", metavar="FILE", help="YOLO's class names, if they are not beside the labels")
    add("--out", required=True, metavar="RUN", help="the folder for the model and the report")
    add("--evidence", choices=["auto", "clip", "prototypes", "none"], help="default: auto")
    add("--prompt", action="append", metavar="NAME=TEXT", help="what CLIP reads for a class")
    add("--iters", type=int, help="steps (2000 on a CPU, 6000 on a GPU)")
    add("--seed", type=int, help="for weights, batches and views (0)")
    add("--resume", action="store_true", help="go on from the last checkpoint")
    add("--config", help="a config file, or the name of a shipped one")
    add("--cfg-options", nargs="+", action="extend", metavar="KEY=VALUE", help="override settings")

    add = actions.add_parser("predict", help="write the boxes of each image").add_argument
    add("run", metavar="RUN", help="the folder of a finished run, or a checkpoint in it")
    add("images", metavar="IMAGES", help="a folder, or one image")
    add("--out", required=True, metavar="FILE.json", help="COCO results, with file_name")
    add("--config", help="by default, the one that was saved with the run")

    add = commands.add_parser("split", help="write a seeded fold as two COCO files").add_argument
    add("annotations", metavar="FILE.json")
    add("--percent", type=float, required=True, help="of the images, which keep their labels")
    add("--seed", type=int, default=1, help="the fold (%(default)s)")
    add("--out", required=True, metavar="DIR", help="for labelled.json and unlabelled.json")
