"""`plpi export` for mmseg."""

import copy
from collections.abc import Sequence
from pathlib import Path

from mmengine.registry import init_default_scope
from mmseg.registry import MODELS

from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.export import without_starting_weights, write_export
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import load_weights, read_checkpoint, stored_classes, write_plain
from plpi_ext.io.run_folders import export_paths
from plpi_ext.mmseg.expansion import expand_stock
from plpi_ext.mmseg.stock_batches import loading_by


def export(
    config: str,
    checkpoint: str,
    out: str | None = None,
    pseudo_labels: str | None = None,
    cfg_options: Sequence[str] = (),
) -> None:
    if pseudo_labels:
        folder = Path(checkpoint).with_name("pseudo_labels")
        raise InputError(f"a segmentor's pseudo-labels are ordinary masks already, in {folder}")
    paths, cfg = export_paths(out, None, "config.py"), load_config(config, cfg_options)
    saved = read_checkpoint(checkpoint)
    if from_folders := cfg.get("data") is not None:
        cfg.model = saved["meta"]["model"]
    else:
        expand_stock(cfg)
    init_default_scope("mmseg")
    model = without_starting_weights(cfg.model.segmentor)
    segmentor, classes = MODELS.build(copy.deepcopy(model)), stored_classes(saved)
    load_weights(segmentor, saved["state_dict"], checkpoint)
    if from_folders:
        write_plain(paths[1], segmentor, classes, meta=dict(model=saved["meta"]["model"]))
        print(
            f"{paths[1]} needs plpi_ext, which scales, tiles and mirrors images as in training. "
            "Give it to plpi segment predict"
        )
        return
    loader = cfg.get("test_dataloader") or cfg.val_dataloader
    pipeline = loading_by(loader.dataset.pipeline)
    plain = dict(
        default_scope="mmseg",
        model=model,
        test_pipeline=pipeline,
        test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        visualizer=dict(type="SegLocalVisualizer"),
    )
    write_export(paths, plain, cfg, segmentor, saved)
