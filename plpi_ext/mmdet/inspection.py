"""A saved teacher's pseudo-labels, without training."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

from plpi_ext.engine.teacher_hook import LabelledImage
from plpi_ext.mmdet.runner import PLePIRunner
from plpi_ext.mmdet.teacher_output import run_teacher


def label_validation_images(cfg: Config, checkpoint: str | Path) -> Iterator[LabelledImage]:
    """Label each validation image as training would an unlabelled one, with its truth beside it.

    The views depend on the config's seed alone, so two configs' results can be compared.
    """
    runner = PLePIRunner.from_cfg(cfg)
    runner.load_checkpoint(str(checkpoint))
    validation = runner.cfg.val_dataloader.dataset
    pipeline = runner.cfg.train_dataloader.dataset.datasets[1].pipeline
    images = DATASETS.build({**validation, "type": "CocoUnlabelledDataset", "pipeline": pipeline})
    model: Any = runner.bare_model.eval()
    model.prepare_evidence(validation.metainfo.classes)
    for index in range(len(images)):
        weak = {key: [views["unsup_teacher"]] for key, views in images[index].items()}
        batch = model.teacher.data_preprocessor(weak)
        samples = batch["data_samples"]
        outputs = run_teacher(model.teacher, batch["inputs"], samples, model.labeller.mediocre)
        yield from model.label(outputs, samples)
