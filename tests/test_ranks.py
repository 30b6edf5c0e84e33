"""Every job on two CPU processes, of which the second never has a pseudo-label."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from helpers import ROOT

ALONE = os.environ | dict(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
HAS_D2 = bool(find_spec("detectron2") or os.environ.get("CI"))


@pytest.fixture(scope="module")
def home(request, tmp_path_factory, small_semi, collages, screen, vessels, colour_evidence):
    home = tmp_path_factory.mktemp("ranks")
    more = Path(shutil.copytree(vessels / "unlabelled/images", home / "more"))
    sorted(more.iterdir())[1].write_text("the second rank's only image")
    eager = ["evidence.type=" + colour_evidence, "labeller.precision=0.0", "labeller.unsure=0.0"]
    model = [o for o in small_semi if not o.startswith(("data.", "fold."))]
    plan = dict(
        mmdet=[
            *["detect", "train", f"--annotations={collages}/train.json", "--evidence=prototypes"],
            *[f"--images={collages}/train", f"--unlabelled={collages}/val", "--cfg-options"],
            *[*model, "plepi.evidence.type=PrototypeEvidence", "plepi.evidence.patches=16"],
            *(f"plepi.{option}" for option in eager[1:]),
        ],
        iss=["iss", "decode", "--iters=80", *(f"--{k}={v}" for k, v in screen.flags.items())],
        mmseg=[
            *["segment", "train", f"--unlabelled={more}", "--iters=6"],
            *(f"--{kind}={vessels}/labelled/{kind}" for kind in ("images", "masks")),
            *["--cfg-options", "patches.size=[32,32]", "model.backbone.widths=[8,16]"],
        ],
    )
    plan = {name: [*command, f"--out={home / name}"] for name, command in plan.items()}
    if HAS_D2:
        options = [f"PLEPI.{key.upper()}={value}" for key, value in (o.split("=") for o in eager)]
        options += request.getfixturevalue("tiny_d2")
        plan["d2"] = ["train", "d2_faster_rcnn_cpu", f"--work-dir={home / 'd2'}"]
        plan["d2"] += ["--cfg-options", *options, "MODEL.BACKBONE.FREEZE_AT=5"]
    (home / "plan.json").write_text(json.dumps(plan))
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    sources = Path(sys.modules["colour_evidence"].__file__).parent
    command = [*launch, ROOT / "tests/on_each_rank.py", home / "plan.json", sources]
    done = subprocess.run(command, env=ALONE, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-4000:]
    (home / "said.txt").write_text(done.stdout + done.stderr)
    return home


@pytest.mark.parametrize("job", ["mmdet", "iss", "mmseg", *["d2"] * HAS_D2])
def test_teachers_and_calibration_agree_and_no_rank_hangs(home, job):
    first, second = (torch.load(home / f"{job}_{rank}.pth") for rank in (0, 1))
    torch.testing.assert_close(first["teacher"], second["teacher"], rtol=0, atol=0)
    assert first["fit"] == second["fit"] and bool(first["fit"]) == (job in ("mmdet", "d2"))
    assert second["boxes"] == 0 and (first["boxes"] > 0 or job == "mmseg")
    assert (home / job / "report.html").exists()


def test_shared_out_decoding_equals_that_of_one_process(home, screen, tmp_path):
    flags = [f"--{key}={value}" for key, value in screen.flags.items()]
    command = [sys.executable, "-m", "plpi_ext", "iss", "decode", *flags, f"--out={tmp_path}"]
    subprocess.run([*command, f"--model={home / 'iss'}"], env=ALONE, check=True)
    for name in ("reads.csv", "cells.csv", "metrics.json"):
        assert (tmp_path / name).read_text() == (home / "iss" / name).read_text()
    assert json.loads((tmp_path / "metrics.json").read_text())["accepted_reads"] > 100


def test_pseudo_masks_are_shared_out_and_only_the_first_rank_speaks(home):
    assert len(list(home.glob("mmseg/pseudo_labels/iter_5/masks/*"))) == 2
    said = (home / "said.txt").read_text()
    assert "Skipped an unlabelled image (1 of 1): cannot read image" in said
    assert said.count("Accepted ") == 1
