"""`plpi export` for mmdet."""

import copy
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from mmdet.registry import MODELS
from mmengine.config import Config, ConfigDict
from mmengine.registry import init_default_scope

from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.export import without_starting_weights, write_export
from plpi_ext.engine.jobs import for_testing
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import load_weights, read_checkpoint, stored_classes
from plpi_ext.io.run_folders import export_paths
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.runner import PLePIRunner
from plpi_ext.teaching.export import write_pseudo_labels


def detector_config(
    config: str | Path, checkpoint: str | Path, options: Sequence[str] = ()
) -> Config:
    """`config` with its plain detector as the `model`, and a `test_pipeline` for bare images."""
    cfg = load_config(config, options)
    if cfg.get("runner_type") != "PLePIRunner" or "sequencing" in cfg:
        raise InputError(f"{config} is not a detection config")
    cfg = expand(for_testing(cfg, str(checkpoint)))
    cfg.model = without_starting_weights(cfg.model.get("detector", cfg.model))
    pipeline = cfg.get("test_pipeline") or cfg.test_dataloader.dataset.pipeline
    cfg.test_pipeline = [step for step in pipeline if step["type"] != "LoadAnnotations"]
    init_default_scope("mmdet")
    return cfg


def _use_stock_head(model: ConfigDict) -> None:
    """Under this loss, mmdet's head has the same weights and sigmoids as `FocalBBoxHead`."""
    head = model.get("roi_head", {}).get("bbox_head")
    if isinstance(head, ConfigDict) and head.type == "FocalBBoxHead":
        head.pop("prior", None)
        loss = dict(type="CrossEntropyCustomLoss", use_sigmoid=True, num_classes=head.num_classes)
        head.type, head.loss_cls = "Shared2FCBBoxHead", loss


def _export_model(cfg: Config, checkpoint: str, paths: Sequence[Path]) -> None:
    _use_stock_head(cfg.model)
    saved, detector = read_checkpoint(checkpoint), MODELS.build(copy.deepcopy(cfg.model))
    load_weights(detector, saved["state_dict"], checkpoint)
    pipeline = [
        dict(step, type="LoadImageFromFile") if step["type"] == "LoadImage" else step
        for step in cfg.test_pipeline
    ]
    dataset = dict(
        type="CocoDataset", metainfo=dict(classes=stored_classes(saved)), pipeline=pipeline
    )
    plain = dict(
        default_scope="mmdet",
        model=cfg.model,
        test_dataloader=dict(dataset=dataset),
        visualizer=dict(type="DetLocalVisualizer"),
    )
    write_export(paths, plain, cfg, detector, saved)


def export(
    config: str,
    checkpoint: str,
    out: str | None = None,
    pseudo_labels: str | None = None,
    cfg_options: Sequence[str] = (),
) -> None:
    if paths := export_paths(out, pseudo_labels, "config.py"):
        _export_model(detector_config(config, checkpoint, cfg_options), checkpoint, paths)
    if pseudo_labels:
        cfg = load_config(config, cfg_options)
        with TemporaryDirectory() as logs:
            cfg.update(work_dir=logs, launcher="none", resume=False, load_from=None)
            with redirect_stdout(io.StringIO()):
                runner = PLePIRunner.for_labelling(cfg, checkpoint, Path(checkpoint).parent)
            write_pseudo_labels(runner.bare_model.labelling, pseudo_labels)
