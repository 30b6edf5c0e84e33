"""Train detectors with and without evidence, for equal steps from one burn-in."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.runs import DATA, DATA_SETS, Fold, fold_parser, folds_of, print_table
from plpi_ext.io.coco import class_names, read_coco

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Method:
    """A config with its options. It goes on from the burn-in of its `baseline`, if it has one."""

    config: str
    baseline: str | None = None
    options: Sequence[str] = ()


METHODS = {
    "supervised": Method(str(HERE / "supervised_averaged.py")),
    "pseco": Method("pseco_cpu"),
    "pseco_scene": Method(str(HERE / "pseco_scene.py"), "pseco"),
    "pseco_clip": Method("pseco_plepi_cpu", "pseco", ["plepi.evidence.type=CLIPEvidence"]),
    "pseco_shuffled": Method("pseco_plepi_cpu", "pseco", ["plepi.evidence.type=CLIPEvidence"]),
    "pseco_plepi": Method("pseco_plepi_cpu", "pseco"),
    "pseco_both_views": Method("pseco_plepi_cpu", "pseco", ["plepi.method.take_turns=False"]),
    "all_labels": Method(str(HERE / "supervised_averaged.py"), options=["fold.percent=100"]),
    "soft_teacher": Method("soft_teacher_cpu"),
    "soft_teacher_plepi": Method("soft_teacher_plepi_cpu", "soft_teacher"),
    "fcos": Method("fcos_cpu"),
    "fcos_plepi": Method("fcos_plepi_cpu", "fcos"),
    "d2": Method("d2_faster_rcnn_cpu"),
    "d2_plepi": Method("d2_faster_rcnn_plepi_cpu", "d2"),
}


def _shuffled_prompts(fold: Fold) -> str:
    """Every class gets the name of the next."""
    path = DATA / fold.name / DATA_SETS[fold.name].annotations.format("train")
    names = class_names(read_coco(path))
    return f"plepi.evidence.prompts={dict(zip(names, (*names[1:], names[0]), strict=True))}"


def _schedule(fold: Fold, name: str) -> list[str]:
    if name.startswith("d2"):
        steps = [f"{key}={fold.burn_in}" for key in ("PLEPI.BURN_IN", "SOLVER.CHECKPOINT_PERIOD")]
        return [
            *fold.d2_options,
            *steps,
            f"SOLVER.MAX_ITER={fold.steps}",
            "PLEPI.KEPT_CHECKPOINTS=0",
        ]
    options = [*fold.options, "default_hooks.checkpoint.max_keep_ckpts=-1"]
    options += [f"train_cfg.{key}={fold.steps}" for key in ("max_iters", "val_interval")]
    options.append(f"default_hooks.checkpoint.interval={fold.burn_in}")
    if "supervised" not in METHODS[name].config:
        options.append(f"plepi.burn_in={fold.burn_in}")
    return options


def train(fold: Fold, name: str) -> dict[str, float]:
    method, start = METHODS[name], None
    if method.baseline:
        start = fold.checkpoint(method.baseline, fold.burn_in)
        if not start.exists():
            train(fold, method.baseline)
    options = [*_schedule(fold, name), *method.options]
    if name == "pseco_shuffled":
        options.append(_shuffled_prompts(fold))
    return fold.train(name, method.config, options, start)


def _summary(scores: Sequence[float]) -> str:
    if len(scores) == 1:
        return f"{scores[0]:.1f}"
    each = ", ".join(f"{score:.1f}" for score in scores)
    return f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} ({each})"


def main() -> None:
    parser = fold_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    given, rows = parser.parse_args(), []
    for name in given.methods:
        runs = [train(fold, name) for fold in folds_of(given)]
        scores = [[100 * run[f"coco/bbox_{key}"] for run in runs] for key in ("mAP", "mAP_50")]
        rows.append([name, *map(_summary, scores), f"{max(run['minutes'] for run in runs):.1f}"])
    print_table(["Method", "mAP", "AP50", "Minutes"], rows)


if __name__ == "__main__":
    main()
