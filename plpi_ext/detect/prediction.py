"""Predicting files with a finished run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.dataset import Compose
from mmengine.device import get_device
from tqdm import tqdm

from plpi_ext.engine.optimiser import layer_dtype
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.checkpoints import load_weights, read_checkpoint, stored_classes
from plpi_ext.io.coco import category_ids, read_coco
from plpi_ext.io.config_paths import is_detectron2
from plpi_ext.io.images import list_images
from plpi_ext.io.run_folders import config_and_checkpoint
from plpi_ext.mmdet.data_block import annotations_of
from plpi_ext.mmdet.export import detector_config
from plpi_ext.mmdet.fast_layers import use_precision


def _is_results(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == b"["


def _category_ids(cfg: Any, classes: Sequence[str]) -> Sequence[int | str]:
    """Those of the training labels, or else of the test set. Other formats count from 0."""
    dataset = (cfg.get("test_dataloader") or {}).get("dataset", {})
    if "category_ids" not in cfg and dataset.get("type") == "CocoBoxDataset":
        return category_ids(read_coco(path := annotations_of(dataset)), classes, path)
    return cfg.get("category_ids") or range(len(classes))


@torch.no_grad()
def predict_files(
    run: str | Path, images: str | Path, out: str | Path, config: str | None = None
) -> None:
    """What `plpi detect predict` does. An unreadable image is reported after the others."""
    images, out = Path(images), Path(out)
    if out.suffix.lower() != ".json" or out.is_dir() or (out.exists() and not _is_results(out)):
        raise InputError(f"--out {out} must be a new .json file, or one of earlier results")
    paths = [images] if images.is_file() else list_images(images)
    saved_config, path = config_and_checkpoint(run, config)
    if is_detectron2(saved_config):
        raise InputError(f"{run} is a Detectron2 run; use plpi export, and DefaultPredictor")
    cfg, checkpoint = detector_config(saved_config, path), read_checkpoint(path)
    detector, classes = MODELS.build(cfg.model), stored_classes(checkpoint)
    load_weights(detector, checkpoint["state_dict"], path)
    use_precision(detector.to(get_device()).eval(), layer_dtype(cfg))
    pipeline, ids = Compose(cfg.test_pipeline), _category_ids(cfg, classes)
    results: list[dict[str, Any]] = []
    faults = []
    for number, image in enumerate(tqdm(paths, "Predicting", unit="image"), 1):
        try:
            packed = pipeline(dict(img_path=str(image), img_id=number))
        except InputError as error:
            faults.append(str(error))
            continue
        found = detector.test_step({key: [part] for key, part in packed.items()})[0].pred_instances
        found.bboxes[:, 2:] -= found.bboxes[:, :2]
        name = image.name if image == images else image.relative_to(images).as_posix()
        parts = (part.tolist() for part in (found.bboxes, found.scores, found.labels))
        results += [
            dict(image_id=number, file_name=name, category_id=ids[label], name=classes[label])
            | dict(bbox=[round(value, 2) for value in box], score=round(score, 5))
            for box, score, label in zip(*parts, strict=True)
        ]
    write_json(out, results)
    print(f"{out} holds {len(results)} boxes on {len(paths) - len(faults)} images")
    if faults:
        raise InputError(f"{len(faults)} of {len(paths)} images failed: {'; '.join(faults)}")
