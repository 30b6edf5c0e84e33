"""Each job is killed and starved of disk, and must end as if nothing had happened."""

import json
import os
import random
import re

import numpy as np
import pytest
import torch
from PIL import Image
from sabotage import a_moment_later, by_a_full_disk, in_a_write, run_until
from safetensors.torch import load_file

from plpi_ext.io.run_folders import saved_checkpoints

ROUNDS = int(os.environ.get("PLPI_ROUNDS", 1))  # more make a longer hunt
READERS = {
    ".pth": lambda path: torch.load(path, weights_only=True),
    ".npz": lambda path: dict(np.load(path)),
    ".png": lambda path: Image.open(path).load(),
}

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums vary between runs")


@pytest.fixture
def detection(small_semi):
    options = [*small_semi, "train_cfg.max_iters=9", "train_cfg.val_interval=4"]
    options += ["default_hooks.checkpoint.max_keep_ckpts=1", "plepi.labeller.confident=0.009"]
    return ["train", "pseco_cpu", "--cfg-options", *options, "--work-dir"]


@pytest.fixture
def detectron2(tiny_d2):
    options = [*tiny_d2, "SOLVER.CHECKPOINT_PERIOD=1", "PLEPI.KEPT_CHECKPOINTS=1"]
    options += ["MODEL.BACKBONE.FREEZE_AT=5", "SOLVER.MAX_ITER=5"]
    return ["train", "d2_faster_rcnn_cpu", "--cfg-options", *options, "--work-dir"]


@pytest.fixture
def sequencing(screen):
    flags = [f"--{key}={value}" for key, value in screen.flags.items()]
    # The codebook's memory of recent barcodes is not stored, so with it the weights would differ.
    saving = ["--config=iss_location", "--cfg-options", "default_hooks.checkpoint.interval=30"]
    return ["iss", "decode", *flags, "--iters=80", *saving, "--out"]


@pytest.fixture
def segmentation(vessels):
    flags = [f"--{kind}={vessels}/labelled/{kind}" for kind in ("images", "masks")]
    flags += [f"--unlabelled={vessels}/unlabelled/images", "--iters=12", "--cfg-options"]
    flags += ["patches.size=[32,32]", "model.backbone.widths=[8,16]", "pu.rounds=2"]
    return ["segment", "train", *flags, "--out"]


def finished_files(folder):
    """What a user would take for whole. Each is opened, to show that it is."""
    paths = [p for p in folder.rglob("[!.]*") if p.suffix in READERS and "vis_" not in str(p)]
    for path in paths:
        READERS[path.suffix](path)
    for path in folder.glob("*.csv"):
        assert path.read_text().endswith("\n")
    for path in folder.glob("*.html"):
        assert path.read_text().endswith("</html>")
    return {path: path.stat().st_mtime_ns for path in paths if path.suffix != ".pth"}


def last_step(folder):
    return max((int(path.stem[5:]) for path in saved_checkpoints(folder)), default=0)


def result(folder):
    saved = READERS[".pth"](saved_checkpoints(folder)[-1])
    tables = {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    return saved.get("state_dict") or saved["model"], tables


@pytest.mark.parametrize("job", ["detection", "detectron2", "sequencing", "segmentation"])
def test_a_job_survives_kills_and_a_full_disk(request, tmp_path, job):
    command, chance = request.getfixturevalue(job), random.Random(job)
    assert run_until([*command, str(tmp_path / "whole")]) == ""
    weights, tables = result(tmp_path / "whole")
    for out in (tmp_path / str(number) for number in range(ROUNDS)):
        again, kept, step, endings = [*command, str(out), "--resume"], {}, 0, []
        for fault in (in_a_write, a_moment_later, by_a_full_disk, in_a_write, None):
            write = chance.randint(1, 3 + 6 * (ROUNDS > 1 and chance.random() < 0.3))
            endings.append(run_until(again, fault, write if fault else 0, chance.uniform(0, 0.1)))
            assert re.fullmatch(r"|killed|error: .*too large.*make room.*", endings[-1])
            now = finished_files(out)
            masks = {path for path in kept if "confident" not in path.parts}
            assert last_step(out) >= step and all(now[path] == kept[path] for path in masks)
            kept, step = now, last_step(out)
        assert endings[-1] == "" and (ROUNDS > 1 or {e[:5] for e in endings} >= {"kille", "error"})
        assert not list(out.rglob(".partial*")) and (out / "report.html").exists()
        torch.testing.assert_close(result(out)[0], weights, rtol=0, atol=0)
        assert result(out)[1] == tables


def test_a_kill_while_replacing_the_best_checkpoint_keeps_the_earlier_one(detection, tmp_path):
    command = [*detection, str(tmp_path)]
    assert run_until(command) == ""
    (best,), last = tmp_path.glob("best_*"), torch.load(tmp_path / "iter_9.pth", weights_only=True)
    last["message_hub"]["runtime_info"]["best_score"] = -1.0
    torch.save(last, tmp_path / "iter_9.pth")
    assert run_until([*command, "--resume"], in_a_write, write=2) == "killed"
    assert [path.name[18:] for path in tmp_path.glob(".partial*")] == [best.name[:-5] + "9.pth"]
    assert best.exists() and json.loads((tmp_path / "metrics.json").read_text())["step"] == 9


def test_a_kill_in_a_cache_write_costs_that_image_alone(small_semi, tmp_path):
    options = [*small_semi, "plepi.evidence.type=PrototypeEvidence", "plepi.evidence.patches=16"]
    options += ["train_cfg.max_iters=2", "plepi.labeller.accept=0.5"]
    command = ["train", "pseco_plepi_cpu", f"--work-dir={tmp_path}", "--cfg-options", *options]
    assert run_until(command, in_a_write, write=3) == "killed"
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("evidence_cache/*/*/[!.]*")}
    assert len(kept) == 2 and all(load_file(path) for path in kept)
    assert run_until([*command, "--resume"]) == ""
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    assert not list(tmp_path.rglob(".partial*"))
