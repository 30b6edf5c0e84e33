"""Whole runs, with the real frameworks and real CLIP."""

import json
import shutil

import pytest
import torch

from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError
from plpi_ext.mmdet import PLePIRunner, jobs
from plpi_ext.mmdet.views import LoadUnlabelledImage
from plpi_ext.teaching import driver


def load(path):
    return torch.load(path, weights_only=True)


def last_log_record(folder):
    lines = sorted(folder.glob("*/vis_data/scalars.json"))[-1].read_text().splitlines()
    return [record for record in map(json.loads, lines) if "loss" in record][-1]


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_semi):
    folder = tmp_path_factory.mktemp("run")
    fixed_rule = ["plepi.evidence.type=CLIPEvidence", "plepi.labeller.accept=0.6"]
    jobs.train(
        "pseco_plepi_cpu", str(folder), [*tiny_semi, *fixed_rule, "plepi.picture_interval=2"]
    )
    return folder


def test_the_log_shows_boxes_and_their_quality(run):
    record = last_log_record(run)
    assert record["pseudo/mediocre"] > 0 and record["ramp"] == 1
    names = {"confident", "relabelled", "rejected", "precision_before", "recall_after"}
    assert {f"pseudo/{name}" for name in names} <= record.keys()
    assert len(list(run.glob("*/vis_data/vis_image/pseudo_labels_*.png"))) == 2
    assert json.loads((run / "metrics.json").read_bytes())["step"] == 4


def test_checkpoints_are_plain_versioned_and_without_clip(run):
    checkpoint = load(run / "iter_4.pth")
    assert checkpoint["meta"]["plpi_format"] == 1
    parts = {key.split(".")[0] for key in checkpoint["state_dict"]}
    assert parts == {"teacher", "student", "finer_level", "teacher_updates"}


def test_testing_needs_neither_clip_nor_the_training_data(run, tiny_semi, tmp_path):
    absent = ["plepi.evidence.pretrained=lost.pt", "data.train_annotations=lost.json"]
    options = [*tiny_semi, *absent, "model.test_cfg.rcnn.score_thr=0.0"]
    out = tmp_path / "results.json"
    scores = jobs.test(
        "pseco_plepi_cpu", str(run / "iter_4.pth"), str(tmp_path), options,
        out=str(out), show_dir=str(tmp_path / "shown"),
    )  # fmt: skip
    assert 0 <= scores["coco/bbox_mAP"] <= 1
    assert {result["image_id"] for result in json.loads(out.read_bytes())} == {0, 1, 2, 3}
    assert len(list((tmp_path / "shown").iterdir())) == 4


def test_resuming_keeps_the_schedule_and_loads_no_old_batch(run, tiny_semi, tmp_path, monkeypatch):
    loaded, transform = [], LoadUnlabelledImage.transform
    monkeypatch.setattr(
        LoadUnlabelledImage, "transform", lambda self, r: loaded.append(r) or transform(self, r)
    )
    shutil.copy(run / "iter_2.pth", tmp_path)
    jobs.train("pseco_cpu", str(tmp_path), tiny_semi, resume="auto")
    assert len(loaded) == 2 * 2
    resumed, whole = load(tmp_path / "iter_4.pth"), load(run / "iter_4.pth")
    assert resumed["state_dict"]["teacher_updates"] == 4
    assert resumed["optimizer"]["param_groups"] == whole["optimizer"]["param_groups"]


def test_resuming_elsewhere_spares_the_first_runs_best(run, tiny_semi, tmp_path):
    checkpoint = load(run / "iter_4.pth")
    checkpoint["message_hub"]["runtime_info"]["best_score"] = -1.0
    torch.save(checkpoint, tmp_path / "start.pth")
    jobs.train("pseco_cpu", str(tmp_path), tiny_semi, resume=str(tmp_path / "start.pth"))
    assert all(len(list(folder.glob("best_*.pth"))) == 1 for folder in (run, tmp_path))


@pytest.mark.parametrize(
    ("resume", "option", "message"),
    [
        (None, "fold.seed=1", "already holds a run"),
        ("elsewhere/iter_2.pth", "fold.seed=1", "already holds a run, up to iter_4"),
        ("auto", "fold.seed=2", "its fold is"),
        ("auto", "train_dataloader.batch_size=6", "its total batch is 4"),
        ("auto", "model.roi_head.bbox_head.fc_out_channels=8", "does not fit this model"),
    ],
)
def test_two_runs_never_mix(run, tiny_semi, resume, option, message):
    config = (run / "pseco_plepi_cpu.py").read_text()
    with pytest.raises(InputError, match=message):
        jobs.train("pseco_plepi_cpu", str(run), [*tiny_semi, option], resume=resume)
    assert (run / "pseco_plepi_cpu.py").read_text() == config


def test_plain_and_paired_weights_load_both_ways(run, tiny, tiny_semi, tmp_path):
    key = "rpn_head.rpn_cls.weight"
    saved = load(run / "iter_4.pth")["state_dict"]
    assert not torch.equal(saved[f"teacher.{key}"], saved[f"student.{key}"])

    def loaded(config, options, checkpoint):
        cfg = load_config(config, [*options, f"work_dir={tmp_path}"])
        runner = PLePIRunner.from_cfg(cfg)
        runner.load_checkpoint(str(checkpoint))
        return runner.model.state_dict()

    plain = loaded("supervised_cpu", tiny, run / "iter_4.pth")
    assert torch.equal(plain[key], saved[f"teacher.{key}"])
    torch.save(plain, tmp_path / "plain.pth")
    paired = loaded("pseco_cpu", tiny_semi, tmp_path / "plain.pth")
    assert all(torch.equal(paired[f"{half}.{key}"], plain[key]) for half in ("teacher", "student"))


def test_load_from_keeps_a_paired_teacher(run, tiny_semi, tmp_path):
    options = [*tiny_semi, f"load_from={run / 'iter_4.pth'}", "train_cfg.max_iters=1"]
    model = jobs.train("pseco_cpu", str(tmp_path), options, resume="auto").model
    saved, key = load(run / "iter_4.pth")["state_dict"], "rpn_head.rpn_cls.weight"
    expected = 0.8 * saved[f"teacher.{key}"] + 0.2 * saved[f"student.{key}"]  # the fifth update
    torch.testing.assert_close(model.state_dict()[f"teacher.{key}"], expected, rtol=0, atol=1e-7)


def test_a_silent_teacher_on_a_bare_folder(collages, tiny_semi, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "SILENT_STEPS", 2)
    options = [*tiny_semi, f"plepi.unlabelled={collages / 'val'}", "fold=None"]
    jobs.train("pseco_cpu", str(tmp_path), options)
    assert "No pseudo-box for 2 steps" in next(tmp_path.glob("*/*.log")).read_text()
    assert not any("precision" in name for name in last_log_record(tmp_path))


def test_the_rate_follows_the_batch_and_the_seed_fixes_the_run(tiny, tmp_path):
    options = [*tiny, "train_dataloader.batch_size=1", "train_cfg.max_iters=2"]
    first, second = (jobs.train("supervised_cpu", str(tmp_path / name), options) for name in "ab")
    rate = load_config("supervised_cpu").optim_wrapper.optimizer.lr
    assert first.optim_wrapper.optimizer.param_groups[-1]["initial_lr"] == rate / 2
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_training_on_a_gpu(tiny_semi, tmp_path, precision):
    runner = jobs.train("pseco_plepi_cpu", str(tmp_path), [*tiny_semi, f"precision={precision}"])
    assert all(weight.is_cuda and weight.isfinite().all() for weight in runner.model.parameters())
    assert last_log_record(tmp_path)["pseudo/mediocre"] > 0
