import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import free_port
from PIL import Image

from plpi_ext.cli import doctor
from plpi_ext.cli.main import main
from plpi_ext.io.coco import read_coco
from plpi_ext.io.folds import labelled_indices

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
        ("plepi.evidence.prototypes.model=lost.safetensors", "cannot load DINOv2 .*lost"),
        ("plepi.labeller.precision=80", "precision must be between 0 and 1"),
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
    flags = [f"--work-dir={tmp_path}", "--cfg-options", *tiny_semi]
    config = ROOT / "configs/pseco_cpu.py"
    environment = os.environ | dict(
        PYTHON=sys.executable, PORT=str(free_port()), CUDA_VISIBLE_DEVICES=""
    )
    call(ROOT / "tools/dist_train.sh", config, "2", "--amp", *flags, env=environment)
    checkpoint = tmp_path / "iter_4.pth"
    assert torch.load(checkpoint, weights_only=True)["meta"]["run"]["total batch"] == 8
    assert "bbox_mAP" in call(sys.executable, ROOT / "tools/test.py", config, checkpoint, *flags)


def test_the_demo_ends_with_scores_and_a_picture(tmp_path, capsys):
    main(["demo", "--iters=4", f"--out={tmp_path}"])
    assert "PseCo + PLePI  mAP" in capsys.readouterr().out
    assert Image.open(tmp_path / "4_steps/corrections.jpg").size == (1440, 480)


def test_the_doctor_names_a_broken_package_and_its_cure(tmp_path, monkeypatch, capsys):
    (tmp_path / "timm.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setitem(doctor.EXTRAS, "iss", ["no_such_module"])
    checks = [doctor.CHECKS[0], doctor.Check("B", "", "import timm"), doctor.CHECKS[-1]]
    monkeypatch.setattr(doctor, "CHECKS", checks)
    with pytest.raises(SystemExit, match="1"):
        main(["doctor"])
    said = capsys.readouterr().out
    assert f"torch {torch.__version__.split('+')[0]}" in said and "PyTorch: works on" in said
    assert "B: BROKEN: ImportError: libGL" in said and "opencv-python-headless" in said
    assert "plpi iss: needs no_such_module; install plpi_ext with its [iss] extra" in said


def test_a_split_is_the_configs_fold(collages, tmp_path):
    command = ["split", str(collages / "train.json"), "--percent=25", f"--out={tmp_path}"]
    main(command)
    labelled, rest = (read_coco(tmp_path / f"{name}.json") for name in ("labelled", "unlabelled"))
    assert {image["id"] for image in labelled["images"]} == labelled_indices(12, 25, 1)
    assert labelled["annotations"] and (len(rest["images"]), rest["annotations"]) == (9, [])
    with pytest.raises(SystemExit, match="exists already"):
        main(command)


@pytest.mark.parametrize("command", ["train", "test"])
def test_the_tools_run_without_naming_python(command):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    usage = call(ROOT / f"tools/{command}.py", "--help", env=os.environ | dict(PATH=path))
    assert f"plpi {command}" in usage
