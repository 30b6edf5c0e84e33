"""Ways in which semi-supervised runs are known to hang, go wrong or be lost."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import DivergedError, InputError
from plpi_ext.io import locks
from plpi_ext.io.atomic import write_json
from plpi_ext.io.coco import read_coco
from plpi_ext.mmdet import PLePIRunner, jobs
from plpi_ext.mmdet.expansion import expand
from plpi_ext.mmdet.teacher_student import TeacherStudent


def runner_of(config, options, folder):
    return PLePIRunner.from_cfg(load_config(config, [*options, f"work_dir={folder}"]))


def test_three_landscape_labels_train_with_upright_unlabelled_images(
    small_semi, collages, tmp_path
):
    coco = json.loads((collages / "train.json").read_text())
    (tmp_path / "images").mkdir()
    for image in coco["images"]:
        size = (300, 256) if image["id"] in (2, 3, 4, 10) else (256, 300)
        picture = Image.open(collages / "train" / image["file_name"]).crop((0, 0, *size))
        picture.save(tmp_path / "images" / image["file_name"])
        image["width"], image["height"] = size
    (tmp_path / "train.json").write_text(json.dumps(coco))
    files = [
        f"data.train_images={tmp_path}/images",
        f"data.train_annotations={tmp_path}/train.json",
    ]
    runner = jobs.train("pseco_cpu", str(tmp_path / "run"), [*small_semi, *files])
    labelled, unlabelled = runner.train_dataloader.sampler.sources
    assert [len(group) for group in labelled] == [3] and len(unlabelled) == 2
    assert runner.iter == 4


def test_a_diverging_run_stops_and_keeps_its_teacher_and_its_best(
    small_semi, tmp_path, monkeypatch
):
    loss = TeacherStudent.loss

    def poisoned(model, inputs, samples):
        inputs["sup"] *= torch.nan if model.step >= 2 else 1
        return loss(model, inputs, samples)

    monkeypatch.setattr(TeacherStudent, "loss", poisoned)
    options = [*small_semi, "model.backbone.norm_eval=False", "optim_wrapper.patience=7"]
    options += ["train_cfg.max_iters=20", "train_cfg.val_interval=2"]
    with pytest.raises(DivergedError, match="7 steps in a row"):
        jobs.train("pseco_cpu", str(tmp_path), options)
    saved = sorted(tmp_path.glob("*.pth"))
    assert [path.name[:4] for path in saved] == ["best", "iter", "iter"]
    for path in saved:
        weights = torch.load(path, weights_only=True)["state_dict"]
        assert all(value.isfinite().all() for value in weights.values()), path


def test_with_live_batch_norm_the_teacher_follows_in_eval_mode(small_semi, tmp_path):
    options = [*small_semi, "model.backbone.norm_eval=False", "plepi.ema_decay=0.5"]
    model = jobs.train("pseco_cpu", str(tmp_path), options).model.train()
    teacher, student = (half.backbone.layer2[0].norm1 for half in (model.teacher, model.student))
    assert student.training and not any(part.training for part in model.teacher.modules())
    assert (student.running_var < teacher.running_var).all() and (teacher.running_var < 0.95).all()


def test_the_seed_fixes_a_run_with_evidence_on_any_number_of_workers(
    small_semi, colour_evidence, tmp_path
):
    options = [*small_semi, f"plepi.evidence.type={colour_evidence}", "plepi.labeller.unsure=0.0"]

    def weights(*more):
        folder = tmp_path / "".join(more)
        return jobs.train(
            "pseco_plepi_cpu", str(folder), [*options, *more]
        ).model.student.state_dict()

    first, key = weights("train_dataloader.num_workers=0"), "rpn_head.rpn_cls.weight"
    torch.testing.assert_close(weights("train_dataloader.num_workers=2"), first, rtol=0, atol=0)
    assert not torch.equal(weights("randomness.seed=1")[key], first[key])


def test_each_view_has_one_scale_in_a_step(small_semi, tmp_path):
    batches, seen = iter(runner_of("pseco_cpu", small_semi, tmp_path).train_dataloader), set()
    for _ in range(3):
        for images in next(batches)["inputs"].values():
            (shape,) = {image.shape for image in images if image is not None}
            seen.add(shape)
    assert len(seen) > 4


@pytest.mark.parametrize("name", ["epoch_12.pth", "model_final.pth", "report.html"])
@pytest.mark.parametrize("resume", [None, "auto"])
def test_another_tools_results_are_not_trained_over(small_semi, tmp_path, name, resume):
    (tmp_path / name).write_text("theirs")
    with pytest.raises(InputError, match=f"{name} belongs to another run"):
        jobs.train("pseco_cpu", str(tmp_path), small_semi, resume=resume)
    assert not list(tmp_path.glob("*.py"))


def test_a_folder_that_is_in_use_is_refused(small_semi, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE", 0.1)
    code = "import sys, filelock\nwith filelock.FileLock(sys.argv[1]): input('held\\n')"
    command = [sys.executable, "-c", code, tmp_path / locks.LOCK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match="another run is at work"):
            jobs.train("pseco_cpu", str(tmp_path), small_semi, resume="auto")
        other.kill()
    assert jobs.train("pseco_cpu", str(tmp_path), small_semi, resume="auto").iter == 4


def test_other_labelled_images_do_not_resume_a_run(small_semi, collages, tmp_path):
    jobs.train("pseco_cpu", str(tmp_path), small_semi)
    coco = json.loads((collages / "train.json").read_text())
    (tmp_path / "other.json").write_text(json.dumps(coco | dict(images=coco["images"][::-1])))
    other = [*small_semi, f"data.train_annotations={tmp_path}/other.json"]
    with pytest.raises(InputError, match="its set of labelled images"):
        jobs.train("pseco_cpu", str(tmp_path), other, resume="auto")


def test_workers_keep_one_count_of_damaged_images(small_semi, collages, tmp_path):
    more = shutil.copytree(collages / "val", tmp_path / "more")
    for name in "abc":
        (more / f"{name}.jpg").write_text("damaged")
    options = [*small_semi, f"plepi.unlabelled={more}", "fold=None", "train_cfg.max_iters=8"]
    jobs.train("pseco_cpu", str(tmp_path), [*options, "train_dataloader.num_workers=2"])
    log = next(tmp_path.glob("*/*.log")).read_text()
    assert all(f"{name}.jpg: it is damaged" in log for name in "abc")
    assert "skipped (3 so far)" in log and "4 so far" not in log


def test_a_damaged_labelled_image_of_a_stock_data_set_stops_the_run(small_semi, collages, tmp_path):
    cfg = expand(load_config("pseco_cpu", [*small_semi, f"work_dir={tmp_path}"]))
    images = shutil.copytree(collages / "train", tmp_path / "images")
    (images / "7.jpg").write_text("damaged")
    labelled = cfg.train_dataloader.dataset.datasets[0]
    write_json(tmp_path / "whole.json", read_coco(collages / "train.json"))
    labelled.update(type="CocoDataset", ann_file=f"{tmp_path}/whole.json")
    labelled.data_prefix.img = str(images)
    del labelled["fold"]
    with pytest.raises(InputError, match=r"7\.jpg: it is damaged"):
        PLePIRunner.from_cfg(cfg).train()
