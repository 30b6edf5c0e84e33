"""Train supervised, PseCo and PseCo + PLePI for equal steps, and compare the kinds of evidence."""

from pathlib import Path

import torch

from benchmarks.runs import Fold, fold_from_arguments, saved_result
from plpi_ext.core.statistics import covered_class
from plpi_ext.engine.config_files import load_config
from plpi_ext.mmdet.inspection import label_validation_images

Table = dict[str, dict[str, float]]


def train_all(fold: Fold) -> Table:
    """The last two go on from the first one's burn-in, which their minutes leave out."""
    semi = [
        f"plepi.burn_in={fold.burn_in}",
        f"default_hooks.checkpoint.interval={fold.burn_in}",
        "default_hooks.checkpoint.max_keep_ckpts=-1",
    ]
    burnt_in = fold.checkpoint("regressing", fold.burn_in)
    averaged = str(Path(__file__).with_name("supervised_averaged.py"))
    regressing = [*semi, "plepi.method.regress_pseudo_boxes=True"]
    return {
        "PseCo, regressing on pseudo-boxes": fold.train("regressing", "pseco_cpu", regressing),
        "Supervised": fold.train("supervised", averaged, []),
        "PseCo": fold.train("pseco", "pseco_cpu", semi, burnt_in),
        "PseCo + PLePI": fold.train("plepi", "pseco_plepi_cpu", semi, burnt_in),
    }


def class_accuracy(fold: Fold) -> Table:
    """On the mediocre boxes of the burn-in teacher that cover an object in a validation image."""
    paper = load_config("pseco_plepi_coco1p_paper").plepi
    scene = {"plepi.evidence": paper.evidence, "plepi.labeller.top_n": paper.labeller.top_n}
    scores: Table = {}
    for name, changes in (("crop", {}), ("scene", scene)):
        cfg = load_config("pseco_plepi_cpu", [*fold.options, "log_level=WARNING"])
        cfg.merge_from_dict({"work_dir": str(fold.folder / "inspection"), **changes})
        hits = []
        for labelled in label_validation_images(cfg, fold.checkpoint("regressing", fold.burn_in)):
            assert labelled.truth is not None
            pseudo = labelled.pseudo
            true = covered_class(pseudo.boxes, labelled.truth)
            right = torch.stack([pseudo.teacher_labels, pseudo.labels], dim=1) == true[:, None]
            belief = pseudo.teacher_scores.amax(dim=1, keepdim=True)
            hits.append(torch.cat([belief, right], dim=1)[~pseudo.confident & (true >= 0)])
        table = torch.cat(hits)
        for band, floor in (("all", 0), ("the paper's band", paper.labeller.mediocre)):
            rows = table[table[:, 0] >= floor]
            _, teacher, fused = rows.mean(dim=0).tolist()
            row = scores.setdefault(band, {"boxes": len(rows), "teacher": teacher})
            assert row["teacher"] == teacher, "both kinds must judge the same boxes"
            row[name] = fused
    return scores


def main() -> None:
    fold = fold_from_arguments(__doc__)
    runs = train_all(fold)
    accuracy = saved_result(fold.folder / "class_accuracy.json", lambda: class_accuracy(fold))
    print("\n| Method | Steps | mAP | AP50 | Minutes |\n|---|---|---|---|---|")
    for name, run in runs.items():
        scores = " | ".join(f"{100 * run[f'coco/bbox_{key}']:.1f}" for key in ("mAP", "mAP_50"))
        print(f"| {name} | {run['step']} | {scores} | {run['minutes']:.1f} |")
    print(
        "\n| Mediocre boxes on an object | Count | Teacher | Scene | Crop |\n|---|---|---|---|---|"
    )
    for band, row in accuracy.items():
        scores = " | ".join(f"{100 * row[name]:.1f}" for name in ("teacher", "scene", "crop"))
        print(f"| {band} | {row['boxes']} | {scores} |")


if __name__ == "__main__":
    main()
