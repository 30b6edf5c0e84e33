"""A segmentation run's page: scores, pseudo-labels and predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plpi_ext.core.dice import foreground_dice, overlaps
from plpi_ext.core.pixel_classes import FULL_HEAT, HOT, IGNORE
from plpi_ext.io.rasters import read_raster
from plpi_ext.mmseg import PURunner
from plpi_ext.mmseg.cases import Case
from plpi_ext.mmseg.generator import pseudo_mask
from plpi_ext.mmseg.loop import rounds_in
from plpi_ext.report.overlays import gallery, overlay, picture_of
from plpi_ext.report.page import Section, write_page

SHOWN = 3
SCORED = 24
ORIGINS = {
    "PU negative": "#0072b2",
    "ignored": "#cc79a7",
    "PU positive": "#ffb000",
    "confident foreground": "#2fd69b",
}
VERDICTS = {"right": "#2fd69b", "missed": "#56b4e9", "wrong": "#ff6f3c"}


def _spread(cases: Sequence[Case], count: int) -> list[Case]:
    """The middles of `count` equal parts, since a stack's first slice is often empty."""
    return list(dict.fromkeys(cases[(2 * n + 1) * len(cases) // (2 * count)] for n in range(count)))


def _pseudo_labels(run: Path, runner: PURunner) -> list[Section]:
    if not runner.batches.split.unlabelled or not (rounds := rounds_in(run)):
        return []
    model: Any = runner.bare_model
    folder, wanted, rows = rounds[-1], runner.batches.split.unlabelled, []
    done = [case for case in wanted if pseudo_mask(folder, case, model.task.dims).exists()]
    for case in _spread(done, SHOWN):
        view = model.task.view(case.image)
        sure, labels = (
            read_raster(pseudo_mask(folder, case, model.task.dims, kind)).pixels[0]
            for kind in ("confident", "masks")
        )
        doubted, ignored = sure == IGNORE, labels == IGNORE
        masks = [
            doubted & (labels == 0),
            ignored,
            doubted & ~ignored & (labels > 0),
            ~doubted & (sure > 0),
        ]
        picture = picture_of(view.image.numpy(), view.shape)
        rows.append((case.name, picture, overlay(picture, masks, list(ORIGINS.values()))))
    text = (
        f"Masks of the unlabelled images are in {folder.relative_to(run) / 'masks'}. "
        "Uncoloured pixels are confident background. Volumes are projected along z."
    )
    if skipped := sorted({case.image.name for case in wanted} - {case.image.name for case in done}):
        text += f" {len(skipped)} could not be used, and the log says why: {', '.join(skipped)}."
    return [Section("Pseudo-labels", text, gallery(rows, ORIGINS))]


def _predictions(runner: PURunner) -> tuple[list[Section], float]:
    model: Any = runner.bare_model
    cases = _spread(
        runner.scored or runner.batches.split.labelled, SHOWN if model.heatmap else SCORED
    )
    rows, table, counts = [], [("Image", "Dice")], []
    for case in cases:
        view, truth = model.task.labelled_view(case)
        found = model.predict(view)
        if model.heatmap:
            found, truth = ((heat > HOT * FULL_HEAT).byte() for heat in (found, truth))
        counts.append(overlaps(found, truth, len(model.task.class_names)))
        table.append((case.name, f"{foreground_dice(counts[-1]):.3f}"))
        if case in _spread(cases, SHOWN):
            picture = picture_of(view.image.numpy(), view.shape)
            masks = _verdicts(found.numpy(), truth.numpy())
            rows.append((case.name, picture, overlay(picture, masks, list(VERDICTS.values()))))
    text = (
        "Validation images, which training did not see."
        if runner.scored
        else "These are training images, so new ones will score lower. --val-masks measures that."
    )
    note = " Heatmaps are cut where they are traced." if model.heatmap else ""
    sections = [Section("Predictions", text, gallery(rows, VERDICTS))]
    sections.append(
        Section("Dice of single images", "A sample, spread evenly." + note, table=table)
    )
    return sections, foreground_dice(sum(counts[1:], counts[0]))


def _verdicts(found: NDArray[np.uint8], truth: NDArray[np.uint8]) -> list[NDArray[np.bool_]]:
    if found.ndim == 3:  # errors at a tube's surface would hide its inside
        found, truth = found.max(0), np.where(truth == IGNORE, 0, truth).max(0)
    differs = (found != truth) & (truth != IGNORE)
    return [(found == truth) & (found > 0), differs & (found == 0), differs & (found > 0)]


def summary_of(metrics: Mapping[str, float]) -> str:
    if "coverage_3" in metrics:
        return (
            f"Within 3 voxels, validation coverage is {metrics['coverage_3']:.3f} "
            f"and precision {metrics['precision_3']:.3f}."
        )
    if "dice" in metrics:
        return f"Foreground Dice on the validation images is {metrics['dice']:.3f}."
    return f"Foreground Dice on the training images is {metrics['training_dice']:.3f}."


def write_report(run: Path, runner: PURunner, metrics: Mapping[str, float]) -> dict[str, float]:
    """Returns the score of the training images, where there are no others."""
    predictions, dice = _predictions(runner)
    more = {} if runner.scored else dict(training_dice=dice)
    scores = {**metrics, **more}
    table = [("Measure", "Value"), *((key, f"{value:.4g}") for key, value in scores.items())]
    summary = Section("Summary", f"{runner.describe()} {summary_of(scores)}", table=table)
    write_page(
        run / "report.html", "Segmentation", [summary, *_pseudo_labels(run, runner), *predictions]
    )
    return more
