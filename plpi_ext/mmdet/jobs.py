"""What `plpi train` and `plpi test` do with a detector. The arguments are their flags."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from mmengine.dist import is_main_process

from plpi_ext.engine.jobs import configure, for_testing, train
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import atomic_path
from plpi_ext.mmdet.runner import PLePIRunner

__all__ = ["test", "train"]


def test(
    config: str,
    checkpoint: str,
    work_dir: str | None = None,
    cfg_options: Sequence[str] = (),
    launcher: str = "none",
    out: str | None = None,
    show_dir: str | None = None,
) -> dict[str, float]:
    """Score a checkpoint. Neither the training data nor the evidence is loaded."""
    if out and not out.endswith(".json"):
        raise InputError(f"--out {out}: results are written as COCO JSON, so name a .json file")
    cfg = for_testing(configure(config, work_dir, cfg_options, launcher), checkpoint)
    if cfg.get("data") and not cfg.data.get("val_annotations"):
        raise InputError(f"{config} has nothing to score against; set data.val_annotations")
    if "sequencing" in cfg:
        raise InputError(f"{config} has no labels to score against; use plpi iss decode --model")
    if show_dir:
        drawing = dict(
            type="DetVisualizationHook", draw=True, test_out_dir=str(Path(show_dir).resolve())
        )
        cfg.default_hooks.visualization = drawing
    with TemporaryDirectory() as folder:
        cfg.test_evaluator.outfile_prefix = f"{folder}/results"
        scores: dict[str, float] = PLePIRunner.from_cfg(cfg).test()
        if out and is_main_process():
            results = Path(folder, "results.bbox.json")
            with atomic_path(out) as partial:
                partial.write_bytes(results.read_bytes() if results.exists() else b"[]")
    return scores
