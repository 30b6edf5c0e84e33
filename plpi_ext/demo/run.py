"""Train PseCo with and without CLIP from one burn-in, and show what the evidence corrected."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from plpi_ext.core.statistics import covered_class
from plpi_ext.demo.collages import OBJECTS, data_options, write_collages
from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.progress import ProgressHook
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.io.folds import labelled_indices
from plpi_ext.io.run_folders import latest_checkpoint
from plpi_ext.mmdet import PLePIRunner
from plpi_ext.mmdet.inspection import examples_of
from plpi_ext.report.pictures import draw_pseudo_labels

TRAINING_IMAGES, LABELLED_PERCENT, VALIDATION_IMAGES = 200, 3, 100
RUNS = {"pseco_cpu": "PseCo", "pseco_plepi_cpu": "PseCo + PLePI"}
# The collages hold no clutter and five distinct classes, so CLIP gets more say than by default.
TRUST_CLIP = [
    "plepi.evidence.type=CLIPEvidence",
    "plepi.evidence.weight=1.0",
    "plepi.labeller.accept=0.1",
]
FOLD, INSPECTED, SHOWN = 1, 60, 3


@contextlib.contextmanager
def _framework_log(out: Path) -> Iterator[None]:
    with (out / "demo.log").open("a", encoding="utf-8") as log, contextlib.redirect_stdout(log):
        yield


def _show_corrections(options: Sequence[str], teacher: Path, out: Path) -> str:
    cfg = load_config("pseco_plepi_cpu", [*options, *TRUST_CLIP])
    cfg.work_dir = str(out / "pictures")
    changed, ranked = 0, []
    runner = PLePIRunner.for_labelling(cfg, teacher, out / "pseco_plepi_cpu")
    labelling, unlabelled = runner.bare_model.labelling, runner.train_dataloader.dataset.datasets[1]
    for truth in examples_of(unlabelled)[:INSPECTED]:
        found = labelling.material.detect(truth.key)
        (pseudo,) = labelling.label([found])
        right = pseudo.labels == covered_class(pseudo.boxes, (truth.boxes, truth.labels))
        changed += int(pseudo.relabelled.sum())
        ranked.append((int((pseudo.relabelled & right).sum()), (found.image, pseudo)))
    ranked.sort(key=lambda pair: -pair[0])
    row = [draw_pseudo_labels(*shown, [*OBJECTS]) for _, shown in ranked[:SHOWN]]
    with atomic_path(out / "corrections.jpg") as partial:
        Image.fromarray(np.hstack(row)).save(partial, quality=85)
    return (
        f"CLIP changed the class of {changed} of the burn-in teacher's boxes, "
        f"{sum(count for count, _ in ranked)} of them to the true one.\n"
        f"The images with the most corrections: {out / 'corrections.jpg'}"
    )


def run_demo(out: str, iters: int) -> None:
    """Run for `iters` steps in the folder `out`, going on from what an earlier call left there."""
    if iters < 3:
        raise InputError(f"--iters must be at least 3, not {iters}")
    folder = Path(out).resolve() / f"{iters}_steps"
    # One photo for each class is too easy, unless the few labels also teach a false shortcut.
    labelled = labelled_indices(TRAINING_IMAGES, LABELLED_PERCENT, FOLD)
    write_collages(folder / "data", "train", TRAINING_IMAGES, seed=0, misleading=labelled)
    write_collages(folder / "data", "val", VALIDATION_IMAGES, seed=1)
    burn_in = iters // 3
    teacher = folder / "pseco_cpu" / f"iter_{burn_in}.pth"
    options = [
        *data_options(folder / "data"),
        f"fold.percent={LABELLED_PERCENT}",
        f"fold.seed={FOLD}",
        f"train_cfg.max_iters={iters}",
        f"plepi.burn_in={burn_in}",
        f"plepi.ramp={burn_in // 10}",
        "plepi.ema_decay=0.98",
        f"default_hooks.checkpoint.interval={burn_in}",
        "default_hooks.checkpoint.max_keep_ckpts=-1",
    ]
    print(
        f"{TRAINING_IMAGES} collages are in {folder}, and {len(labelled)} have labels.\n"
        "In those, each class has its own tint. Elsewhere tints are random, so colour misleads."
    )
    with _framework_log(folder):
        for config, title in RUNS.items():
            with_clip = config == "pseco_plepi_cpu"
            cfg = load_config(config, [*options, *TRUST_CLIP] if with_clip else options)
            cfg.work_dir, cfg.resume = str(folder / config), True
            if with_clip and not latest_checkpoint(cfg.work_dir):
                cfg.load_from = str(teacher)
            runner = PLePIRunner.from_cfg(cfg)
            runner.register_hook(ProgressHook(title))
            runner.train()
        corrections = _show_corrections(options, teacher, folder)
    print(f"\nOn {VALIDATION_IMAGES} unseen collages:")
    for config, title in RUNS.items():
        scores = json.loads((folder / config / "metrics.json").read_bytes())
        print(f"  {title:14} mAP {100 * scores['coco/bbox_mAP']:.1f}")
    print(corrections)
