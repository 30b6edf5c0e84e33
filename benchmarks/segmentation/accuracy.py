"""Dice and coverage of each method, with equal steps and a shared first stage."""

import argparse
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, stdev

from benchmarks.runs import DATA, print_table
from benchmarks.segmentation.runs import ROWS, Experiment, vessel_fold
from plpi_ext.core.centre_lines import DISTANCES

Results = dict[str, dict[str, float]]
CHASE = DATA / "CHASE_DB1"
CHASE_TEST = [str(CHASE / f"Image_{subject}?") for subject in ("0[7-9]", "1?")]
# DRIVE's labels, with CHASE_DB1's subjects 4 to 6 unlabelled and its later ones for test.
CROSS = [
    "fold.unlabelled=0",
    f"pu.unlabelled={str(CHASE / 'Image_0[4-6]?.jpg')!r}",
    f"data.val_images={[name + '.jpg' for name in CHASE_TEST]}",
    f"data.val_masks={[name + '_1stHO.png' for name in CHASE_TEST]}",
]
FRUNET = ["model.backbone.type=FRUNet", "model.backbone.width=8", "train_cfg.max_iters=800"]
COLUMNS = {
    "drive": [vessel_fold("drive", seed) for seed in range(1, 6)],
    "chase": [vessel_fold("chase", seed) for seed in range(1, 6)],
    "acdc": [Experiment("acdc", "acdc_pu")],
    "cross": [Experiment("cross", "drive_pu", CROSS)],
    "frunet": [Experiment("frunet", "drive_pu", FRUNET)],
    "diadem": [Experiment("diadem", "diadem_pu")],
}


def spread(values: Sequence[float], form: str) -> str:
    deviation = f" ± {stdev(values):.4f}" if len(values) > 1 else ""
    return f"{mean(values):{form}}{deviation}"


def print_dice(name: str, folds: Sequence[Results]) -> None:
    rows = []
    for row in ROWS:
        if done := [fold for fold in folds if row in fold]:
            dice = [fold[row]["dice"] for fold in done]
            gains = [fold[row]["dice"] - fold["supervised"]["dice"] for fold in done]
            ahead = f"{sum(gain > 0 for gain in gains)} of {len(done)}"
            rows.append((row, spread(dice, ".4f"), spread(gains, "+.4f"), ahead))
    print_table((name, "Dice", "Less supervised", "Folds ahead"), rows)


def print_coverage(results: Results) -> None:
    keys = [f"{kind}_{limit}" for kind in ("coverage", "precision") for limit in DISTANCES]
    rows = [(row, *(f"{scores[key]:.3f}" for key in keys)) for row, scores in results.items()]
    print_table(("diadem", *keys), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=COLUMNS)
    parser.add_argument("--jobs", type=int, default=2, help="folds at once, on one core each")
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    with ThreadPoolExecutor(given.jobs) as pool:
        started = {name: pool.map(Experiment.results, COLUMNS[name]) for name in given.names}
    for name, folds in started.items():
        if name == "diadem":
            print_coverage(next(folds))
        else:
            print_dice(name, list(folds))


if __name__ == "__main__":
    main()
