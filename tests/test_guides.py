"""The mmdet and mmseg guides, on a project that knows nothing of the plugin."""

import runpy
import shutil

import pytest
import torch
from helpers import guide_files
from mmengine.config import Config
from mmengine.hub import get_config
from PIL import Image

from plpi_ext.cli.main import main

pytestmark = pytest.mark.classic


def test_the_mmdet_guide_with_the_guides_evidence(collages, tmp_path, monkeypatch, colour_evidence):
    import plpi_ext.mmdet  # noqa: F401

    monkeypatch.chdir(tmp_path)
    train, export = guide_files("mmdet", tmp_path)
    mine = get_config("mmdet::retinanet/retinanet_r18_fpn_1x_coco.py")
    mine.model.backbone.init_cfg, mine.model.bbox_head.stacked_convs = None, 1
    for split in ("train", "val", "test"):
        loader = mine[f"{split}_dataloader"]
        loader.update(num_workers=0, persistent_workers=False)
        files = dict(ann_file="val.json", data_prefix=dict(img="val"), data_root=str(collages))
        loader.dataset.update(files, metainfo=None)
        next(step for step in loader.dataset.pipeline if "scale" in step).scale = (96, 96)
    mine.train_cfg.max_epochs, mine.param_scheduler = 1, None
    mine.dump("my_detector.py")
    shutil.copytree(collages / "val", "more_photos")
    main([*train, "--cfg-options", f"plepi.evidence.type={colour_evidence}"])
    main(export)
    assert colour_evidence in (tmp_path / "runs/mine/report.html").read_text()
    exported = Config.fromfile("exported/config.py")
    assert exported.model.bbox_head.num_classes == 5 and "custom_imports" not in exported
    teacher, plain = (
        torch.load(path, weights_only=True)["state_dict"]
        for path in ("runs/mine/iter_4.pth", "exported/model.pth")
    )
    assert all(torch.equal(teacher[f"teacher.{key}"], value) for key, value in plain.items())


def test_the_mmseg_guide(vessels, tmp_path, monkeypatch, capsys):
    import plpi_ext.mmseg  # noqa: F401

    monkeypatch.chdir(tmp_path)
    train, export = guide_files("mmseg", tmp_path)
    mine = get_config("mmseg::unet/unet-s5-d16_fcn_4xb4-40k_drive-64x64.py")
    mine.model.backbone.base_channels = mine.model.decode_head.in_channels = 2
    mine.model.auxiliary_head, mine.model.decode_head.channels = None, 4
    mine.train_cfg.max_iters = 3
    for split in ("train", "val", "test"):
        loader = mine[f"{split}_dataloader"]
        loader.update(num_workers=0, persistent_workers=False)
        dataset = loader.dataset.get("dataset", loader.dataset)
        dataset.update(data_root=str(vessels / "labelled"), seg_map_suffix=".png")
        dataset.data_prefix = dict(img_path="images", seg_map_path="masks")
        next(step for step in dataset.pipeline if "scale" in step).scale = (128, 128)
    mine.dump("my_segmentor.py")
    shutil.copytree(vessels / "unlabelled/images", "more_scans")
    main(train)
    main(export)
    assert "run without plpi_ext" in capsys.readouterr().out
    runpy.run_path("predict.py")
    size = Image.open(next((tmp_path / "more_scans").iterdir())).size
    assert capsys.readouterr().out.strip().endswith(str(size[::-1]))
