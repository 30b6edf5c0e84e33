import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from detectron2.config import LazyConfig, get_cfg, instantiate
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from detectron2.structures import BoxMode
from detectron2.utils.events import EventStorage
from helpers import ROOT, free_port, guide_files, run_without
from PIL import Image

from plpi_ext.cli.main import main
from plpi_ext.core.boxes import project
from plpi_ext.d2 import PLePITrainer, TeacherStudent, jobs
from plpi_ext.d2.config_files import load_config
from plpi_ext.d2.settings import PLePISettings
from plpi_ext.d2.teacher_output import run_teacher
from plpi_ext.errors import DivergedError, InputError
from plpi_ext.io.checkpoints import read_backbone
from plpi_ext.io.config_paths import SHIPPED
from plpi_ext.io.images import read_bgr

CONFIG, KEY = "d2_faster_rcnn_cpu", "proposal_generator.rpn_head.conv.weight"
MM = ["mmengine", "mmcv", "mmdet", "mmseg"]


def load(path):
    return torch.load(path, weights_only=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_d2, colour_evidence):
    options = [*tiny_d2, f"PLEPI.EVIDENCE.TYPE={colour_evidence}", "PLEPI.LABELLER.ACCEPT=0.1"]
    return jobs.train(CONFIG, str(tmp_path_factory.mktemp("d2")), options)


@pytest.fixture
def build(tiny_d2, tmp_path):
    return lambda *options: PLePITrainer(
        jobs.configure(CONFIG, str(tmp_path), [*tiny_d2, *options], "none")
    )


@pytest.mark.classic
def test_a_run_leaves_scores_a_log_a_report_and_plain_checkpoints(run, tiny_d2, tmp_path):
    folder = run.recipe.folder
    logged = {
        k: v for line in (folder / "metrics.json").open() for k, v in json.loads(line).items()
    }
    assert logged["unsup_loss_cls"] > 0 and "pseudo/recall_after" in logged
    assert "coffee cup" in (folder / "report.html").read_text()
    paired, plain = load(folder / "iter_4.pth")["model"], load(folder / "model_final.pth")["model"]
    assert torch.equal(paired[f"teacher.{KEY}"], plain[KEY])
    assert not torch.equal(paired[f"student.{KEY}"], plain[KEY])
    scores = jobs.test(CONFIG, str(folder / "iter_4.pth"), str(tmp_path), tiny_d2)
    saved = json.loads((folder / "scores.json").read_text())
    assert saved["step"] == 4 and saved["coco/bbox_mAP_50"] == scores["bbox"]["AP50"] / 100


def test_the_backbone_is_timms_resnet(build):
    trainer = build()
    trainer.resume_or_load()
    ours, theirs = trainer.pair.teacher.backbone.bottom_up, read_backbone(trainer.recipe.weights)
    assert torch.equal(ours.stem.conv1.norm.running_var, theirs["bn1.running_var"])
    assert torch.equal(ours.res5[0].shortcut.weight, theirs["layer4.0.downsample.0.weight"])
    assert not trainer.teacher_hook.driver.trained_start


@pytest.mark.classic
def test_the_export_predicts_as_the_teacher(run, collages, tmp_path):
    out, labels = tmp_path / "out", tmp_path / "pseudo.json"
    main(["export", str(run.recipe.folder), f"--out={out}", f"--pseudo-labels={labels}"])
    cfg, image = get_cfg(), read_bgr(collages / "val/0.jpg")
    cfg.merge_from_file(out / "config.yaml")  # which would refuse a key of ours
    predictor = DefaultPredictor(cfg)
    assert len(predictor(image)["instances"])
    torch.testing.assert_close(predictor.model.state_dict(), run.pair.teacher.state_dict())
    coco = json.loads(labels.read_text())
    assert len(coco["images"]) == 9 and all(0 < box["score"] <= 1 for box in coco["annotations"])


def test_resuming_keeps_the_schedule_and_runs_never_mix(run, tiny_d2, tmp_path):
    shutil.copy(run.recipe.folder / "iter_2.pth", tmp_path)
    for options, resume, message in [
        ([], None, "already holds"),
        (["PLEPI.FOLD.SEED=2"], "auto", "fold"),
    ]:
        with pytest.raises(InputError, match=message):
            jobs.train(CONFIG, str(tmp_path), [*tiny_d2, *options], resume=resume)
    assert jobs.train(CONFIG, str(tmp_path), tiny_d2, resume="auto").start_iter == 2
    resumed, whole = (load(folder / "iter_4.pth") for folder in (tmp_path, run.recipe.folder))
    assert resumed["model"]["teacher_updates"] == 4
    assert resumed["optimizer"]["param_groups"] == whole["optimizer"]["param_groups"]


def test_a_trained_model_is_the_first_teacher(run, build):
    trainer = build(f"MODEL.WEIGHTS={run.recipe.folder / 'model_final.pth'}")
    trainer.resume_or_load()
    assert trainer.teacher_hook.driver.trained_start
    torch.testing.assert_close(trainer.pair.teacher.state_dict(), run.pair.teacher.state_dict())


def test_a_run_that_diverges_stops_with_a_sound_teacher(build, monkeypatch):
    monkeypatch.setattr("plpi_ext.d2.trainer.PATIENCE", 2)
    trainer = build()
    trainer.resume_or_load()
    trainer.pair.student.get_parameter(KEY).register_hook(lambda grad: grad * torch.nan)
    with pytest.raises(DivergedError, match="BASE_LR"):
        trainer.train()
    assert all(weight.isfinite().all() for weight in trainer.pair.parameters())


def test_the_teacher_finds_what_the_stock_detector_predicts(run):
    teacher, view = run.pair.teacher.eval(), dict(image=torch.rand(3, 96, 96) * 255)
    ((_, scores, labels),) = run_teacher(teacher, [view], 0.05)
    stock = teacher([view])[0]["instances"]
    assert labels[0] == stock.pred_classes[0] and scores[0, labels[0]] == stock.scores[0]


def test_views_know_where_the_image_went(build, tmp_path):
    deep = np.zeros((120, 200), np.uint16)
    deep[30:60, 20:80] = 4000
    Image.fromarray(deep).save(tmp_path / "deep.png")
    views = build().views
    for _ in range(6):
        (image,) = views.of_group(
            [dict(file_name=str(tmp_path / name)) for name in ("deep.png", "x")]
        )
        weak, box = image["weak"], torch.tensor([[20.0, 30, 80, 60]])
        rows, columns = torch.where(weak["image"][0] > 125)
        seen = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert (project(box, weak["to_view"], (99, 99)) - seen).abs().max() <= 1


def test_aligned_images_share_their_boxes(build, collages, tmp_path):
    folder = tmp_path / "scenes/a"
    folder.mkdir(parents=True)
    for number in range(3):
        shutil.copy(collages / f"val/{number}.jpg", folder)
    options = ["PLEPI.GROUPED=True", f"PLEPI.UNLABELLED={folder.parent}", "PLEPI.FOLD.PERCENT=100"]
    trainer = build(*options, "SOLVER.MAX_ITER=2", "SOLVER.IMS_PER_BATCH=2")
    trainer.resume_or_load()
    trainer.train()
    first, *others = (image.pseudo for image in trainer.pair.last_labelled)
    assert len(others) == 2 and first.accepted.any()
    for other in others:
        assert torch.equal(first.boxes, other.boxes)
        assert not torch.equal(first.teacher_scores, other.teacher_scores)


def test_masks_are_learnt_from_labelled_images_alone(tiny_d2, collages, tmp_path):
    cup = dict(bbox=[9, 9, 200, 200], bbox_mode=BoxMode.XYXY_ABS, category_id=0)
    cup["segmentation"] = [[9, 9, 200, 9, 200, 200]]
    record = dict(file_name=str(collages / "val/0.jpg"), annotations=[cup])
    DatasetCatalog.register("cups", lambda: [record] * 4)
    MetadataCatalog.get("cups").thing_classes = ["cup"]
    options = ["MODEL.MASK_ON=True", "MODEL.ROI_HEADS.NUM_CLASSES=1", "DATASETS.TEST=()"]
    cfg = load_config(CONFIG, [*tiny_d2, *options, "DATASETS.TRAIN=('cups',)"])
    cfg.PLEPI.DATA.clear()
    cfg.OUTPUT_DIR = str(tmp_path)
    trainer = PLePITrainer(cfg)
    trainer.resume_or_load(False)
    with EventStorage():
        losses = trainer.pair.train()([trainer.views[0], trainer.views[1]])
    assert losses["sup_loss_mask"] > 0 == losses["unsup_loss_mask"] < losses["unsup_loss_cls"]


def test_other_models_are_refused_by_name():
    cfg = load_config(CONFIG, ["MODEL.META_ARCHITECTURE=ProposalNetwork", "MODEL.DEVICE=cpu"])
    with pytest.raises(InputError, match="from ProposalNetwork"):
        TeacherStudent(build_model(cfg), PLePISettings())


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("PLEPI.BURNIN=3", "PLEPI.BURNIN"),
        ("PLEPI.LABELLER.SURE=3", "sure.*confident"),
        ("PLEPI.DATA.VAL_ANNOTATIONS=lost.json", "cannot read annotations .*lost.json"),
        ("PLEPI.FOLD.PERCENT=100", "no unlabelled images"),
        ("SOLVER.IMS_PER_BATCH=1", "a labelled and an unlabelled image"),
        ("MODEL.WEIGHTS=lost.pth", "cannot read checkpoint lost.pth"),
        ("INPUT.FORMAT=BGR", "needs INPUT.FORMAT RGB"),
    ],
)
def test_bad_input_gets_one_line_before_training(tiny_d2, tmp_path, option, message):
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        main(["train", CONFIG, f"--work-dir={tmp_path}", "--cfg-options", *tiny_d2, option])


@pytest.mark.classic
def test_a_lazy_retinanet_trains_and_exports(collages, tmp_path):
    options = ["model.head.conv_dims=[256]"]
    options += [
        f"plepi.data.{s}_{k}={s}{e}"
        for s in ("train", "val")
        for k, e in (("annotations", ".json"), ("images", ""))
    ]
    options += [
        f"plepi.data.root={collages}",
        f"plepi.unlabelled={collages / 'val'}",
        "plepi.evidence=None",
    ]
    options += ["plepi.labeller={'confident': 0.002, 'mediocre': 0.001}", "plepi.burn_in=1"]
    options += [
        "train.max_iter=2",
        "train.init_checkpoint=''",
        "dataloader.train.total_batch_size=2",
    ]
    for split in ("train", "test"):
        options += [
            f"dataloader.{split}.{o}"
            for o in ("num_workers=0", "mapper.augmentations.0.max_size=96")
        ]
    cfg = jobs.configure("d2_retinanet_plepi", str(tmp_path), options, "none")
    trainer = PLePITrainer(cfg)
    trainer.train()
    assert trainer.pair.last_labelled[0].pseudo.accepted.any() and not trainer.skipped_in_a_row
    main(["export", str(tmp_path), f"--out={tmp_path / 'out'}"])
    exported = LazyConfig.load(str(tmp_path / "out/config.yaml"))
    model = instantiate(exported.model)
    model.load_state_dict(load(exported.train.init_checkpoint)["model"])
    assert model.num_classes == 5 and "plepi" not in exported


def test_the_guide_runs_without_any_mm_package(collages, tmp_path):
    guide_files("detectron2", tmp_path)
    (tmp_path / "my_detector.yaml").write_text(
        f"_BASE_: {SHIPPED}/d2/{CONFIG}.yaml\nMODEL: {{ROI_HEADS: {{NUM_CLASSES: 5}}}}\n"
    )
    mine = load_config(tmp_path / "my_detector.yaml")
    mine.pop("PLEPI")
    (tmp_path / "my_detector.yaml").write_text(mine.dump())
    coco = json.loads((collages / "val.json").read_text())
    coco["annotations"] = [box | dict(id=n) for n, box in enumerate(coco["annotations"], 1)]
    (tmp_path / "labels.json").write_text(json.dumps(coco))
    for name in ("photos", "more_photos"):
        (tmp_path / name).symlink_to(collages / "val")
    options = ["SOLVER.MAX_ITER", "2", "SOLVER.WARMUP_ITERS", "1", "INPUT.MAX_SIZE_TRAIN", "96"]
    said = run_without(MM, "train_net.py", *options, "TEST.EVAL_PERIOD", "0", folder=tmp_path)
    assert "PrototypeEvidence" in said and "CLIPEvidence" in said
    assert (tmp_path / "output/model_final.pth").is_file()


def test_two_processes_train_through_the_tools(tiny_d2, tmp_path):
    environment = os.environ | dict(PYTHON=sys.executable, PORT=str(free_port()))
    command = [ROOT / "tools/dist_train.sh", SHIPPED / f"d2/{CONFIG}.yaml", "2", "--amp"]
    command += [f"--work-dir={tmp_path}", "--cfg-options", *tiny_d2, "DATALOADER.NUM_WORKERS=1"]
    environment["CUDA_VISIBLE_DEVICES"] = ""
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Traceback" not in done.stdout + done.stderr
    assert load(tmp_path / "iter_4.pth")["model"]["teacher_updates"] == 4
    assert json.loads((tmp_path / "scores.json").read_text())["step"] == 4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_a_gpu(tiny_d2, tmp_path):
    trainer = jobs.train("d2_faster_rcnn_plepi_cpu", str(tmp_path), tiny_d2, amp=True)
    assert all(weight.is_cuda and weight.isfinite().all() for weight in trainer.pair.parameters())
