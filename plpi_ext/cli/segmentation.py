"""The arguments of `plpi segment`."""

import argparse
from typing import Any


def add_segmentation_commands(commands: Any) -> None:
    segment = commands.add_parser("segment", help="segmentation of images and volumes")
    actions = segment.add_subparsers(dest="action", required=True)
    train = actions.add_parser(
        "train",
        help="learn from a few masks and many images without",
        description="Each DIR can also be files, or a pattern such as 'scans/*.tif'.",
        argument_default=argparse.SUPPRESS,
    )
    places = dict(nargs="+", metavar="DIR")
    add = train.add_argument
    add("--images", required=True, **places, help="those without a mask count as unlabelled")
    add("--masks", required=True, **places, help="masks or centre lines, named like their images")
    add("--unlabelled", **places, help="more images without masks")
    add("--val-masks", **places, help="masks to score against, and not to train on")
    add("--val-images", **places, help="their images, if those are not among --images")
    add("--out", required=True, metavar="RUN", help="the folder for the model and the report")
    add(
        "--method",
        choices=["supervised", "threshold", "pu"],
        help="pu by default, or supervised if every image has a mask",
    )
    add("--iters", type=int, help="steps (1400)")
    add("--seed", type=int, help="for weights and patches (0)")
    add("--resume", action="store_true", help="go on from the last checkpoint")
    add("--config", help="a config file, or the name of a shipped one (unet_pu)")
    add("--cfg-options", nargs="+", action="extend", metavar="KEY=VALUE", help="override settings")

    add = actions.add_parser("predict", help="write a mask for each image").add_argument
    add("run", metavar="RUN", help="the folder of a finished run, or a checkpoint")
    add("images", nargs="+", metavar="IMAGES", help="folders, files or patterns")
    add("--out", required=True, metavar="DIR", help="nothing in it is ever overwritten")
    add("--resume", action="store_true", help="pass over the images that have a prediction")

    add = actions.add_parser("demo", help="train on made-up vessels, in a few minutes").add_argument
    add("--out", default="work_dirs/demo_seg", help="default: %(default)s")
    add("--iters", type=int, default=600, help="steps for each run (%(default)s)")
