"""mmdet's own configs, made small, each with its shipped few lines of PLePI."""

import copy

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.hub import get_config
from mmengine.runner import Runner

from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.export import without_starting_weights
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.coco import read_coco
from plpi_ext.io.config_paths import SHIPPED
from plpi_ext.mmdet import PLePIRunner
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.teacher_output import run_teacher

pytestmark = pytest.mark.classic
STOCK = sorted(path.stem for path in (SHIPPED / "stock").glob("*.py"))
SMALLER = dict(scale=(96, 96), img_scale=(96, 96), size=(96, 96), crop_size=(96, 96))
SMALLER |= dict(scales=[(96, 96)], num_workers=0, num=16, nms_pre=30, max_per_img=20)
SMALLER |= dict(num_queries=20, num_layers=1, fc_out_channels=16, stacked_convs=1, batch_size=2)


def shrink(part):
    if isinstance(part, dict):
        if part.get("type") == "ResNet":
            part.update(depth=18, base_channels=8, stem_channels=8)
        if part.get("type") in ("FPN", "ChannelMapper"):
            part["in_channels"] = [width // 32 for width in part["in_channels"]]
        if part.get("type") != "AnchorGenerator":
            part.update({key: SMALLER[key] for key in part.keys() & SMALLER.keys()})
        if part.get("type") == "RandomResize":
            part.setdefault("ratio_range", (1.0, 1.0))
        if part.get("type") == "SyncBN":
            part["type"] = "BN"
    if isinstance(part, (dict, list)):
        for value in part.values() if isinstance(part, dict) else part:
            shrink(value)


@pytest.fixture
def small(collages, tmp_path, colour_evidence):
    coco = copy.deepcopy(read_coco(collages / "val.json"))
    for box in coco["annotations"]:
        x, y, width, height = box["bbox"]
        box["segmentation"] = [[x, y, x + width, y, x + width, y + height]]
    write_json(tmp_path / "labels.json", coco)

    def config(name):
        cfg = load_config(name)
        for key in ("model", "train_dataloader", "val_dataloader", "test_dataloader"):
            shrink(cfg[key])
        without_starting_weights(cfg.model)
        files = dict(annotations=str(tmp_path / "labels.json"), images="val")
        cfg.data = {f"{s}_{k}": v for s in ("train", "val") for k, v in files.items()}
        cfg.data.root, cfg.work_dir = str(collages), str(tmp_path / "run")
        cfg.plepi.update(unlabelled=str(collages / "train"), burn_in=1, ramp=0)
        cfg.plepi.evidence = dict(type=colour_evidence)
        cfg.plepi.labeller = dict(confident=0.002, mediocre=0.001, accept=0.0)
        cfg.train_cfg.max_iters, cfg.param_scheduler = 2, None
        cfg.optim_wrapper.optimizer.lr, cfg.randomness = 1e-5, dict(seed=0)
        cfg.merge_from_dict({"default_hooks.logger.interval": 1})
        cfg.default_hooks.checkpoint = None
        return cfg

    return config


def first_batch(cfg):
    cfg = expand(cfg)
    model = MODELS.build(cfg.model)
    model.init_weights()
    batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    return model, model.data_preprocessor(batch, training=True)


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_detector_learns_from_pseudo_boxes(small, name):
    assert len((SHIPPED / f"stock/{name}.py").read_text().splitlines()) <= 15
    runner = PLePIRunner.from_cfg(small(name))
    model = runner.train()
    logged = {k: v.current() for k, v in runner.message_hub.log_scalars.items()}
    assert logged["train/unsup_loss_cls"] > 0 and logged["train/pseudo/confident"] > 0
    assert "train/skipped_steps" not in logged and "val/coco/bbox_mAP" in logged
    if name == "mask_rcnn_plepi":
        assert logged["train/sup_loss_mask"] > 0 == logged["train/unsup_loss_mask"]

    batch = model.data_preprocessor(next(iter(runner.train_dataloader)), training=True)
    images, samples = batch["inputs"]["unsup_teacher"], batch["data_samples"]["unsup_teacher"]
    settings = model.teacher.test_cfg.get("rcnn", model.teacher.test_cfg)
    settings.update(score_thr=1e-4, nms_pre=1000, min_bbox_size=-1)
    with torch.no_grad():
        (ours,) = run_teacher(model.teacher, model.teacher.extract_feat(images), samples, 1e-4)
        stock = model.teacher.predict(images, samples, rescale=False)[0].pred_instances
    best = stock[stock.scores.argmax().item()]
    torch.testing.assert_close(ours.scores[0, ours.labels[0]], best.scores[0])
    same = (ours.boxes - best.bboxes).abs().amax(dim=1) < 0.01
    assert ours.scores.shape[1] == 5 and (ours.labels[same] == best.labels).any()


@pytest.mark.parametrize(
    ("stock", "method", "message"),
    [
        ("gfl/gfl_r50_fpn_1x_coco.py", None, "every class's score from GFLHead"),
        ("sparse_rcnn/sparse-rcnn_r50_fpn_1x_coco.py", None, "from EmbeddingRPNHead"),
        ("fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py", "PseCo", "needs a Faster R-CNN, not .*FCOS"),
        ("fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py", "PLePISoftTeacher", "softmax RoI head"),
    ],
)
def test_other_detectors_are_refused_by_name(stock, method, message):
    detector = get_config(f"mmdet::{stock}").model
    shrink(detector)
    with pytest.raises(InputError, match=message):
        MODELS.build(dict(type=method or "TeacherStudent", detector=detector))


@pytest.mark.parametrize(
    "stock",
    [
        "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py",
        "retinanet/retinanet_r50_fpn_1x_coco.py",
        "atss/atss_r50_fpn_1x_coco.py",
        "detr/detr_r50_8xb2-150e_coco.py",
        "deformable_detr/deformable-detr_r50_16xb2-50e_coco.py",
    ],
)
def test_their_relatives_work_too(small, stock):
    cfg = small("faster_rcnn_plepi")
    cfg.model, cfg.plepi.evidence = (
        without_starting_weights(get_config(f"mmdet::{stock}").model),
        None,
    )
    shrink(cfg.model)
    model, batch = first_batch(cfg)
    total, _ = model.parse_losses(model.train()(**batch, mode="loss"))
    assert total.isfinite() and model.last_labelled[0].pseudo.accepted.any()


@pytest.mark.parametrize("same_classes", [True, False])
def test_a_trained_model_is_the_first_teacher(small, tmp_path, same_classes):
    cfg = small("fcos_plepi")
    cfg.plepi.burn_in, cfg.plepi.evidence, cfg.train_cfg.max_iters = None, None, 4
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    full, cfg.load_from = expand(cfg), str(tmp_path / "mine.pth")
    classes = full.train_dataloader.dataset.datasets[0].metainfo.classes
    meta = dict(dataset_meta=dict(classes=classes if same_classes else tuple("abcde")))
    torch.save(
        dict(state_dict=MODELS.build(full.model.detector).state_dict(), meta=meta), cfg.load_from
    )
    runner = PLePIRunner.from_cfg(cfg)
    model = runner.train()
    assert runner.message_hub.get_scalar("train/ramp").data[0][0] == same_classes
    assert model.teacher_updates == (104 if same_classes else 4)


def test_an_epoch_passes_over_labelled_and_unlabelled_images(small, tmp_path):
    cfg = small("faster_rcnn_plepi")
    cfg.param_scheduler = load_config("faster_rcnn_plepi").param_scheduler
    del cfg.train_cfg["max_iters"]
    full = expand(cfg)
    assert (full.train_cfg.max_iters, full.param_scheduler[1].epoch_length) == (12 * 8, 8)
    full.dump(tmp_path / "saved.py")
    assert expand(Config.fromfile(tmp_path / "saved.py")).to_dict() == full.to_dict()
