"""Pseudo-labelling and predicting, with models from short runs."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks.commands import in_python, plpi
from benchmarks.runs import DATA
from benchmarks.segmentation.runs import Experiment
from benchmarks.speed import Commands
from plpi_ext.engine.config_files import load_config
from plpi_ext.io.images import list_images
from plpi_ext.segment.prediction import predict_files

PHOTOS = DATA / "DRIVE/test/images"


def _trained(config: str) -> Path:
    options = ["train_cfg.max_iters=200", "fold.unlabelled=0"]
    experiment = Experiment(f"short_{config}", config, options)
    experiment.result("supervised")
    return experiment.folder("supervised")


def pseudo_label(count: int, folder: Path) -> Commands:
    """One round and two steps. The baseline has the paper's settings for PU learning."""
    (folder / "images").mkdir()
    for path in list_images(PHOTOS)[:count]:
        shutil.copy(path, folder / f"images/more_{path.name}")
    options = [f"data.root={DATA}/DRIVE", f"pu.unlabelled={folder}/images"]
    options += ["pu.first_stage=0", "pu.rounds=1"]
    options += ["fold.unlabelled=0", "fold.leave_out='[0-3][!89]_*'", "train_cfg.max_iters=2"]
    options.append(f"load_from={_trained('drive_pu') / 'iter_200.pth'}")
    paper = load_config("drive_paper_pu").pu.generator.to_dict()
    rows = {"The paper's PU step": [f"pu.generator={paper}"], "Config": []}
    return {
        name: plpi("train", "drive_pu", "--cfg-options", *options, *more, work_dir=folder / name)
        for name, more in rows.items()
    }


def predict_in_stock_mmseg(image: str, out: str) -> None:
    """Untrained weights take the same time."""
    import torch
    from mmseg.apis import inference_model, init_model

    model = init_model(
        load_config("mmseg_unet_pu"), device="cuda" if torch.cuda.is_available() else "cpu"
    )
    labels = inference_model(model, np.asarray(Image.open(image))).pred_sem_seg.data
    Image.fromarray(labels[0].byte().cpu().numpy()).save(out)


def _repeated(source: Path, shape: tuple[int, ...], path: Path) -> Path:
    pixels = tifffile.imread(source)
    more = [(0, max(n - m, 0)) for n, m in zip(shape, pixels.shape, strict=True)]
    tifffile.imwrite(path, np.pad(pixels, more, "wrap")[tuple(map(slice, shape))])
    return path


def _predicting(run: Path, image: Path) -> Commands:
    return {
        "Command": plpi("segment predict", run, image, out=image.with_name("a")),
        "Python": in_python(predict_files, run, image, image.with_name("b")),
    }


def predict(side: int, folder: Path) -> Commands:
    image = _repeated(list_images(PHOTOS)[0], (side, side, 3), folder / "image.tif")
    peer = in_python(predict_in_stock_mmseg, image, folder / "stock.png")
    return {"mmseg's U-Net config": peer} | _predicting(_trained("drive_pu"), image)


def trace(slices: int, folder: Path) -> Commands:
    stack = _repeated(DATA / "diadem/OP_2.tif", (slices, 512, 512), folder / "stack.tif")
    return {"Command": _predicting(_trained("diadem_pu"), stack)["Command"]}
