"""What `plpi train` and `plpi test` do with a segmentor. The arguments are their flags."""

from collections.abc import Sequence
from pathlib import Path

from plpi_ext.engine.jobs import configure, for_testing, train
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import read_checkpoint
from plpi_ext.mmseg.expansion import expand_stock
from plpi_ext.mmseg.runner import PURunner
from plpi_ext.mmseg.stock_batches import StockBatches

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
    """Score a checkpoint, at the zoom and with the classes that it was trained with."""
    if out or show_dir:
        raise InputError(f"to write masks, run plpi segment predict {Path(checkpoint).parent}")
    cfg = configure(config, work_dir, cfg_options, launcher)
    if cfg.get("data") is not None:
        cfg.model = read_checkpoint(checkpoint)["meta"].get("model", cfg.model)
        if not (cfg.get("fold") or cfg.data.get("val_masks")):
            raise InputError(f"{config} has nothing to score against; set data.val_masks")
    elif "segmentor" not in cfg.model:
        expand_stock(cfg)
        StockBatches(cfg, None, 0)  # chooses how masks are read
    scores: dict[str, float] = PURunner.from_cfg(for_testing(cfg, checkpoint)).test()
    return scores
