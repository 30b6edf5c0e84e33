import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from plpi_ext.cli.main import main

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def test_the_command_line_loads_no_framework():
    loaded = call(sys.executable, "-c", "import sys, plpi_ext.cli.main; print(*sys.modules)")
    assert not {"torch", "mmengine", "mmdet"} & set(loaded.split())


def test_importing_the_adapter_prints_nothing():
    assert call(sys.executable, "-c", "import plpi_ext.mmdet") == ""


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("data.root=lost", "data folder lost does not exist"),
        ("data.val_images=lost", "image folder .*lost does not exist"),
        ("plepi.unlabelled=lost fold=None", "image folder lost does not exist"),
        ("plepi.unlabelled=tests", "other labels unused; set fold=None"),
        ("data.train_annotations=train/0.jpg", r"0\.jpg is not valid JSON"),
        ("data.classes=[dog]", "no class named 'dog'"),
        ("plepi.labeller.mediocre=0.9", "mediocre=0.9 and confident=0.5"),
        ("plepi.evidence.pretrained=lost.pt", "cannot load CLIP .*lost.pt"),
        ("model.backbone.init_cfg.checkpoint=lost.pth", "backbone weights lost.pth"),
        ("plepi.burnin=3", "burnin.*burn_in"),
        ("plepi.method.voting=False", "voting.*consistency_voting"),
        ("plepi.burn_in=soon", "burn_in.*'soon'"),
        ("fold.percent=100", "no unlabelled image"),
        ("fold=None", "set plepi.unlabelled"),
        ("load_from=lost.pth", "cannot read checkpoint lost.pth"),
        ("max_iters", "KEY=VALUE"),
    ],
)
def test_bad_input_gets_one_line_before_training(tiny_semi, tmp_path, capsys, option, message):
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        main(
            [
                "train",
                "pseco_plepi_cpu",
                f"--work-dir={tmp_path}",
                "--cfg-options",
                *tiny_semi,
                *option.split(),
            ]
        )
    assert "Iter(train)" not in capsys.readouterr().out


def test_two_processes_train_and_the_result_is_scored(tiny_semi, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    flags = [f"--work-dir={tmp_path}", "--cfg-options", *tiny_semi]
    config = ROOT / "configs/pseco_cpu.py"
    environment = os.environ | dict(PYTHON=sys.executable, PORT=str(port), CUDA_VISIBLE_DEVICES="")
    call(ROOT / "tools/dist_train.sh", config, "2", "--amp", *flags, env=environment)
    checkpoint = tmp_path / "iter_4.pth"
    assert torch.load(checkpoint, weights_only=True)["meta"]["run"]["total batch"] == 8
    assert "bbox_mAP" in call(sys.executable, ROOT / "tools/test.py", config, checkpoint, *flags)


def test_the_demo_ends_with_scores_and_a_picture(tmp_path, capsys):
    main(["demo", "--iters=4", f"--out={tmp_path}"])
    assert "PseCo + PLePI  mAP" in capsys.readouterr().out
    assert Image.open(tmp_path / "4_steps/corrections.jpg").size == (1440, 480)
