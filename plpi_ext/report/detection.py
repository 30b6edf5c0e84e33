"""A detection run's page: curves, pseudo-labels by class, and what the evidence changed."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from plpi_ext.report.page import Section, write_page
from plpi_ext.report.pictures import COLOURS
from plpi_ext.report.review import Review, ShownBox

History = Mapping[str, Mapping[int, float]]  # each logged value, by step
CURVES = {
    "Loss": {"loss": "loss", "total_loss": "loss"},
    "Validation": {"coco/bbox_mAP": "mAP", "coco/bbox_mAP_50": "AP50"},
    "Boxes in an unlabelled image": {
        f"pseudo/{name}": name for name in ("confident", "mediocre", "relabelled", "rejected")
    },
    "Pseudo-labels against hidden truth": {
        f"pseudo/{score}_{stage}": f"{score}, {whose}"
        for stage, whose in (("after", "as taught"), ("before", "teacher alone"))
        for score in ("precision", "recall")
    },
}
COLUMNS, CONTEXT = 4, 0.3
VERDICTS = {
    "relabelled": "The teacher's class, and the class that the student was taught.",
    "rejected": "The teacher's class and score. The student was not taught these.",
}


def read_history(logs: Iterable[Path], step: str) -> History:
    """From logs with a JSON object on each line, whose key `step` counts the steps."""
    history: dict[str, dict[int, float]] = defaultdict(dict)
    for log in logs:
        for line in log.read_text(encoding="utf-8").splitlines():
            with suppress(json.JSONDecodeError):  # the last line of a killed run
                record = json.loads(line)
                for name, value in record.items():
                    history[name][record[step]] = value
    return history


def _curves(history: History) -> list[Section]:
    panels = {title: lines for title, lines in CURVES.items() if lines.keys() & history.keys()}
    if not panels:
        return []
    rows = math.ceil(len(panels) / 2)
    figure = Figure((9, 2.9 * rows), layout="constrained")
    for index, (title, lines) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, 2, index + 1, title=title, xlabel="step")
        for name in filter(history.__contains__, lines):
            steps, values = zip(*sorted(history[name].items()), strict=True)
            dashes = "--" if name.endswith("before") else "-"
            axes.plot(steps, values, dashes, marker="o" * (len(steps) < 10), label=lines[name])
        axes.set_ylim(bottom=0)
        axes.legend(fontsize=8)
    return [Section("Curves", "", figure)]


def _share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.0f}%" if whole else "-"


def _by_class(review: Review, classes: Sequence[str]) -> Section:
    totals = {name: counts.tolist() for name, counts in review.totals().items()}
    has_truth = any(totals["objects"])
    table = [["Class", "Taught", "Relabelled as it", "Rejected", "Mean belief"]]
    table[0] += ["Precision", "Recall"] * has_truth
    for label, name in enumerate(classes):
        own = {kind: counts[label] for kind, counts in totals.items()}
        row = [name, *(f"{own[kind]:.0f}" for kind in ("accepted", "relabelled", "rejected"))]
        quality = [_share(own["correct"], own[kind]) for kind in ("accepted", "objects")]
        table.append([*row, _share(own["belief"], own["accepted"]), *quality * has_truth])
    text = f"In the last {len(review.counts)} unlabelled images. " + (
        "Precision and recall are against their hidden labels, at an IoU of 0.5."
        if has_truth
        else "They have no labels, so the mean belief is the only estimate of precision."
    )
    return Section("Pseudo-labels by class", text, table=table)


def _gallery(boxes: Sequence[ShownBox], verdict: str, classes: Sequence[str]) -> Section:
    rows = math.ceil(len(boxes) / COLUMNS)
    figure = Figure((9, 2.5 * rows), layout="constrained")
    table: list[Sequence[object]] = [["", "Image", "Verdict"]]
    for number, shown in enumerate(boxes, 1):
        left, top, right, bottom = shown.pseudo.boxes[0].tolist()
        reach = max(right - left, bottom - top) * (0.5 + CONTEXT)
        x, y = (left + right) / 2, (top + bottom) / 2
        axes = figure.add_subplot(rows, COLUMNS, number)
        axes.imshow(shown.image.permute(1, 2, 0).cpu().numpy())
        height, width = shown.image.shape[1:]
        axes.set_xlim(max(x - reach, 0), min(x + reach, width))
        axes.set_ylim(min(y + reach, height), max(y - reach, 0))
        axes.set_axis_off()
        style = dict(fill=False, linewidth=2, edgecolor=COLOURS["relabelled"])
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, **style))  # type: ignore[arg-type]
        said = classes[int(shown.pseudo.teacher_labels)]
        if verdict == "relabelled":
            said += f" → {classes[int(shown.pseudo.labels)]}"
        else:
            said += f" {float(shown.pseudo.teacher_scores.max()):.2f}"
        axes.set_title(f"{number}. {said[:30]}", fontsize=9, parse_math=False)
        table.append([number, Path(shown.key).name, said])
    return Section(f"{verdict.title()} boxes", VERDICTS[verdict], figure, table)


def write_report(
    run: Path, history: History, review: Review, classes: Sequence[str], evidence: str
) -> None:
    """Write `report.html`, unless that would replace a page by one without pseudo-labels."""
    path = run / "report.html"
    if path.exists() and not review.counts:
        return
    scores = [
        f"{title} {100 * history[name][max(history[name])]:.1f}"
        for name, title in CURVES["Validation"].items()
        if name in history
    ]
    result = f"On the validation images: {', '.join(scores)}." if scores else "No validation set."
    sections = [Section("Result", f"{result} {evidence}"), *_curves(history)]
    if review.counts:
        sections.append(_by_class(review, classes))
    sections += [_gallery([*s.values()], kind, classes) for kind, s in review.shown.items() if s]
    write_page(path, f"Detection: {run.resolve().name}", sections)
