"""A runner's images and teacher, in the form that needs no framework."""

from pathlib import Path
from typing import Any

import torch

from plpi_ext.evidence import Example
from plpi_ext.mmdet.datasets import stored_infos
from plpi_ext.teaching.material import Detections, Material


def examples_of(dataset: Any) -> list[Example]:
    """Every image of a built data set with its boxes, hidden ones too. Crowds are left out."""
    examples = []
    for info in map(dataset.get_data_info, range(len(dataset))):
        objects = [part for part in info.get("instances", ()) if not part.get("ignore_flag")]
        boxes = torch.tensor([part["bbox"] for part in objects], dtype=torch.float32).view(-1, 4)
        labels = torch.tensor([part["bbox_label"] for part in objects], dtype=torch.long)
        examples.append(Example(info["img_path"], *info.get("hidden_truth", (boxes, labels))))
    return examples


def material_of(runner: Any, run: Path) -> Material:
    labelled, unlabelled = runner.train_dataloader.dataset.datasets

    def detect(path: str) -> Detections | None:
        packed = unlabelled.pipeline(dict(img_path=path))
        return runner.bare_model.detect(packed) if packed else None

    return Material(
        labelled.metainfo["classes"],
        examples_of(labelled),
        [info["img_path"] for info in stored_infos(unlabelled)],
        detect,
        run / "evidence_cache",
        runner.cfg.train_cfg.get("max_iters", Material.steps),
    )
