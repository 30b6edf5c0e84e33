"""Whole detection commands."""

import json
import os
import shutil
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.accuracy import train
from benchmarks.commands import in_python, plpi
from benchmarks.runs import DATA, first_fold
from benchmarks.speed import Commands
from plpi_ext.detect.prediction import predict_files
from plpi_ext.detect.training import train_files
from plpi_ext.io.coco import read_coco
from plpi_ext.io.images import list_images
from plpi_ext.mmdet.export import export as export_run

PHOTOS = DATA / "wildlife/train"
OUTLINE = [[100.25] * 60]  # COCO's file is mostly outlines, of about this length


def trained_run() -> Path:
    fold = first_fold("wildlife")
    train(fold, "pseco_plepi")
    return fold.folder / "pseco_plepi"


def _made_up_set(folder: Path, count: int, classes: int, boxes: int) -> Path:
    """A COCO file of random boxes, on links in `images` to real photos."""
    real = read_coco(DATA / "wildlife/annotations/instances_train.json")["images"]
    copies, random = shutil.copytree(PHOTOS, folder / "photos"), np.random.default_rng(0)
    images, annotations = [], list[dict[str, object]]()
    (folder / "images").mkdir()
    for number, image in enumerate(islice(cycle(real), count)):
        os.link(Path(copies, image["file_name"]), folder / f"images/{number}.jpg")
        images.append(image | dict(id=number, file_name=f"{number}.jpg"))
        size = [image["width"], image["height"]] * 2
        for box in (
            random.uniform([0, 0, 0.1, 0.1], [0.7, 0.7, 0.3, 0.3], (boxes, 4)) * size
        ).round(2):
            entry = dict(id=len(annotations) + 1, image_id=number, bbox=box.tolist(), iscrowd=0)
            label = dict(category_id=int(random.integers(classes)), area=box[2] * box[3])
            annotations.append(entry | label | dict(segmentation=OUTLINE))
    categories = [dict(id=number, name=f"thing {number}") for number in range(classes)]
    coco = dict(images=images, annotations=annotations, categories=categories)
    (folder / "train.json").write_text(json.dumps(coco))
    return folder / "train.json"


def list_in_stock_mmdet(annotations: str) -> None:
    from mmdet.datasets import CocoDataset

    metainfo = dict(classes=[f"thing {number}" for number in range(80)])
    CocoDataset(ann_file=annotations, metainfo=metainfo, data_prefix=dict(img=""))


def start(count: int, folder: Path) -> Commands:
    """Two steps, without the evidence, whose fit reads a bounded sample."""
    path = _made_up_set(folder, count, classes=80, boxes=7)
    options = [f"data.root={folder}", "data.train_annotations=train.json", "plepi.burn_in=0"]
    options += ["data.train_images=images", "data.val_annotations=None", "train_cfg.max_iters=2"]
    bare = dict(annotations=DATA / "bccd/coco/instances_val.json", images=DATA / "bccd/JPEGImages")
    flags = dict(bare, unlabelled=folder / "images", evidence="none", iters=2)
    return {
        "mmdet's CocoDataset alone": in_python(list_in_stock_mmdet, path),
        "Config, on a COCO file": plpi(
            "train", "pseco_cpu", "--cfg-options", *options, work_dir=folder / "a"
        ),
        "Command, on a folder": plpi("detect train", out=folder / "b", **flags),
        "Python, on a folder": in_python(train_files, out=folder / "c", **flags),
    }


def crowds(count: int, folder: Path) -> Commands:
    """Sixteen steps on 16 labelled images, with every fit and a cold cache."""
    path = _made_up_set(folder, 16, classes=count, boxes=count)
    flags = dict(annotations=path, images=folder / "images", unlabelled=PHOTOS, iters=16)
    eager = "--cfg-options", "plepi.labeller.mediocre=0.005"
    return {
        "Without evidence": plpi(
            "detect train", *eager, out=folder / "a", evidence="none", **flags
        ),
        "Command": plpi("detect train", *eager, out=folder / "b", **flags),
    }


def _some_photos(folder: Path, count: int) -> Path:
    (folder / "images").mkdir()
    for path in list_images(DATA / "wildlife/val")[:count]:
        shutil.copy(path, folder / "images")
    return folder / "images"


def predict_in_stock_mmdet(model: str, images: str, out: str) -> None:
    from mmdet.apis import DetInferencer

    inferencer = DetInferencer(f"{model}/config.py", f"{model}/model.pth", show_progress=False)
    inferencer(images, out_dir=out, no_save_vis=True, no_save_pred=False)


def predict(count: int, folder: Path) -> Commands:
    run, images, model = trained_run(), _some_photos(folder, count), folder / "model"
    export_run(str(run / "pseco_plepi_cpu.py"), str(run / "iter_1000.pth"), str(model))
    return {
        "mmdet's DetInferencer": in_python(predict_in_stock_mmdet, model, images, folder / "a"),
        "Command": plpi("detect predict", run, images, out=folder / "b.json"),
        "Python": in_python(predict_files, run, images, folder / "c.json"),
    }


def export(count: int, folder: Path) -> Commands:
    """Pseudo-labels of new images. The labelled ones are in the cache."""
    run, images = trained_run(), _some_photos(folder, count)
    shutil.copytree(run / "evidence_cache", folder / "evidence_cache")
    weights = shutil.copy(run / "iter_1000.pth", folder)
    options = [*first_fold("wildlife").options[:4], "fold=None", f"plepi.unlabelled={images}"]
    options += ["data.val_annotations=None", "train_dataloader.dataset.indices=18"]
    return {
        name: plpi(
            "export",
            weights,
            "--cfg-options",
            *options,
            config=config,
            pseudo_labels=folder / config,
        )
        for name, config in (("Without evidence", "pseco_cpu"), ("Command", "pseco_plepi_cpu"))
    }
