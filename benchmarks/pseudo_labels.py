"""Score a burn-in teacher's pseudo-labels on training images, with and without evidence.

Run `benchmarks.accuracy --methods pseco` first.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from benchmarks.runs import Fold, fold_parser, folds_of, print_table, saved_result
from plpi_ext.core.boxes import iou
from plpi_ext.core.statistics import MATCH_IOU
from plpi_ext.engine.config_files import load_config
from plpi_ext.evidence import Example
from plpi_ext.mmdet.inspection import examples_of
from plpi_ext.mmdet.runner import PLePIRunner
from plpi_ext.teaching.material import sample_of

IMAGES, PRECISION = 500, 0.8


def judged(boxes: Tensor, scores: Tensor, labels: Tensor, truth: Example) -> Tensor:
    """(N, 2): each box's score, and whether it is the best of those on an object of its class."""
    kept = batched_nms(boxes, scores, labels, MATCH_IOU)
    overlaps = iou(boxes[kept], truth.boxes) * (labels[kept, None] == truth.labels)
    right = torch.zeros(len(kept))
    for row, overlap in enumerate(overlaps):
        if (overlap >= MATCH_IOU).any():
            right[row], overlaps[:, overlap.argmax()] = 1, 0
    return torch.stack([scores[kept], right], dim=1)


def correct_at_precision(rows: Sequence[Tensor]) -> int:
    """The most correct boxes that any one threshold keeps at `PRECISION`."""
    scores, right = torch.cat(list(rows)).T
    found = right[scores.argsort(descending=True)].cumsum(0)
    return int((found * (found >= PRECISION * torch.arange(1, len(found) + 1))).max())


def measure(fold: Fold) -> dict[str, int]:
    cfg = load_config("pseco_plepi_cpu", [*fold.options, "log_level=WARNING"])
    cfg.work_dir = str(fold.folder / "inspection")
    fold.share_cache(Path(cfg.work_dir))
    runner = PLePIRunner.for_labelling(
        cfg, fold.checkpoint("pseco", fold.burn_in), Path(cfg.work_dir)
    )
    labelling = runner.bare_model.labelling
    labelling.follow_teacher()
    alone, fused, taught, objects = [], list[Tensor](), list[Tensor](), 0
    for truth in sample_of(examples_of(runner.train_dataloader.dataset.datasets[1]), IMAGES):
        found = labelling.material.detect(truth.key)
        (pseudo,) = labelling.label([found])
        own = found.scores.gather(1, found.labels[:, None])[:, 0]
        alone.append(judged(found.boxes, own, found.labels, truth))
        for rows, part in ((fused, pseudo), (taught, pseudo[pseudo.accepted])):
            rows.append(judged(part.boxes, part.scores, part.labels, truth))
        objects += len(truth.boxes)
    return {
        "Objects": objects,
        "Correct at 80%, teacher alone": correct_at_precision(alone),
        "With evidence": correct_at_precision(fused),
        "Taught": len(torch.cat(taught)),
        "Of those correct": int(torch.cat(taught)[:, 1].sum()),
    }


def main() -> None:
    folds = folds_of(fold_parser(__doc__).parse_args())
    rows = [saved_result(f.folder / "pseudo_labels.json", partial(measure, f)) for f in folds]
    print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
