"""Time and peak memory of whole commands, at the usual size and far above it."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from PIL import Image

from benchmarks.commands import PLPI, measure_command
from benchmarks.runs import DATA, print_table, saved_result
from benchmarks.segmentation.accuracy import COLUMNS
from benchmarks.segmentation.runs import FOLDER

IMAGE = DATA / "DRIVE/training/images/23_training.tif"


def predict(column: str, shape: tuple[int, ...]) -> dict[str, float]:
    """With that benchmark's model, on a real image or stack repeated up to `shape`."""
    experiment = COLUMNS[column][0]
    experiment.result("supervised")
    pixels = tifffile.imread(IMAGE if column == "drive" else DATA / "diadem/OP_2.tif")
    with TemporaryDirectory() as folder:
        more = [(0, max(n - m, 0)) for n, m in zip(shape, pixels.shape, strict=True)]
        tifffile.imwrite(Path(folder, "large.tif"), np.pad(pixels, more, "wrap"))
        run = str(experiment.folder("supervised"))
        return measure_command([PLPI, "segment", "predict", run, folder, f"--out={folder}/out"])


def pseudo_label(count: int) -> dict[str, float]:
    """One round, by a trained teacher, and two steps."""
    experiment = COLUMNS["drive"][0]
    experiment.result("supervised")
    with TemporaryDirectory() as folder:
        for number in range(count):
            Image.open(IMAGE).save(Path(folder, f"{number}.png"), compress_level=1)
        options = [f"pu.unlabelled={folder!r}", "pu.first_stage=0", "pu.rounds=1"]
        options += ["fold.unlabelled=0", "fold.leave_out='[0-3][!89]_*'", "train_cfg.max_iters=2"]
        options += [f"load_from={str(experiment.first_checkpoint)!r}"]
        command = [PLPI, "train", experiment.config, f"--work-dir={folder}/.run"]
        return measure_command([*command, "--cfg-options", *options])


JOBS = {
    "predict 565 x 584": partial(predict, "drive", (584, 565, 3)),
    "predict 3504 x 2336": partial(predict, "drive", (2336, 3504, 3)),
    "predict and trace 512 x 512 x 88": partial(predict, "diadem", (88, 512, 512)),
    "predict and trace 512 x 512 x 512": partial(predict, "diadem", (512, 512, 512)),
    "pseudo-label 4 images": partial(pseudo_label, 4),
    "pseudo-label 40 images": partial(pseudo_label, 40),
}


def main() -> None:
    found = {
        name: saved_result(FOLDER / f"{name.replace(' ', '_')}.json", job)
        for name, job in JOBS.items()
    }
    rows = [(name, f"{r['seconds']:.0f}", f"{r['gigabytes']:.2f}") for name, r in found.items()]
    print_table(("Command", "Seconds", "Peak GB"), rows)


if __name__ == "__main__":
    main()
