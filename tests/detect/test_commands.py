"""`plpi detect`, on a folder as untidy as users' are."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from helpers import guide_files, run_without
from PIL import Image

import plpi_ext.mmdet  # noqa: F401
from plpi_ext.cli.main import main
from plpi_ext.detect.training import _size_for
from plpi_ext.io.coco import read_coco

NAMES = ["it's <b>$x$", "{{fileDirname}}", "café", "class", "=1+1"]
QUICK = ["--iters=4", "--cfg-options", "model.test_cfg.rcnn.score_thr=0.0", "precision=fp32"]
QUICK += ["model.test_cfg.rcnn.max_per_img=5", "train_dataloader.dataset.pipeline.2.scale=(96,96)"]


def save_oddly(picture, stem, kind):
    if kind == 0:
        turned = Image.Exif()
        turned[0x0112] = 6
        picture.rotate(90, expand=True).save(f"{stem}.PNG", exif=turned)
    elif kind == 1:
        Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 16).save(f"{stem}.tif")
    else:
        picture.convert(("L", "RGBA")[kind - 2]).save(f"{stem}.png")


@pytest.fixture(scope="module")
def home(tmp_path_factory, collages):
    home = tmp_path_factory.mktemp("Mes données")
    for name in ("labels", "photos", "more_photos"):
        (home / name).mkdir()
    coco = read_coco(collages / "train.json")
    for number in range(8):
        picture = Image.open(collages / f"train/{number}.jpg").resize((256, 192))
        save_oddly(
            picture, home / ("photos", "more_photos")[number // 4] / f"é {number}", number % 4
        )
    for box in (box for box in coco["annotations"] if box["image_id"] < 4):
        x, y, width, height = np.array(box["bbox"]) / 256
        with (home / f"labels/é {box['image_id']}.txt").open("a") as file:
            print(box["category_id"], x + width / 2, y + height / 2, width, height, file=file)
    (home / "labels/classes.txt").write_text("\n".join(NAMES))
    (home / "photos/Thumbs.db").write_text("stray")
    return home


@pytest.fixture(scope="module")
def run(home):
    """The guide's commands, with the real evidence where its weights can be loaded."""
    train, *others = guide_files("own-data", home)
    evidence = (
        ["--evidence=none"] if find_spec("mmcv._ext").origin else ["--prompt", f"{NAMES[0]}=cat"]
    )
    patches = ["plepi.evidence.prototypes.patches=100"] * (len(evidence) - 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        main([*train, *evidence, *QUICK, *patches, "plepi.labeller.mediocre=0.001"])
        for command in others:
            main(command)
    return home / "runs/mine"


@pytest.mark.classic
def test_the_export_predicts_the_same_in_stock_mmdet(run, home):
    from mmdet.apis import DetInferencer

    assert "plpi" not in (home / "exported/config.py").read_text()
    paths = [str(home / "exported" / name) for name in ("config.py", "model.pth")]
    stock = DetInferencer(*paths, palette="random", device="cpu")
    (found,) = stock(str(home / "more_photos/é 7.png"))["predictions"]
    ours = [
        r for r in json.loads((home / "results.json").read_text()) if r["file_name"] == "é 7.png"
    ]
    assert [r["score"] for r in ours] == pytest.approx(found["scores"], abs=1e-4)
    assert ours[0]["bbox"][:2] == pytest.approx(found["bboxes"][0][:2], abs=0.02)
    assert [r["category_id"] for r in ours] == found["labels"] and len(ours) == 5
    assert list(stock.model.dataset_meta["classes"]) == NAMES


@pytest.mark.classic
def test_the_guides_script_needs_no_plugin(run, home):
    import mmcv._ext

    if not hasattr(mmcv._ext, "__file__"):
        pytest.skip("mmdet needs compiled ops; make test-classic runs this")
    assert "'bboxes'" in run_without(["plpi_ext"], "predict.py", folder=home)


def test_names_stay_text_and_every_image_is_read_upright(run, home):
    page = (run / "report.html").read_text()
    assert "it&#39;s &lt;b&gt;$x$" in page and "<b>" not in page and "No validation set" in page
    assert json.loads((run / "metrics.json").read_text()) == dict(step=4)
    pseudo = read_coco(home / "pseudo.json")
    assert [category["name"] for category in pseudo["categories"]] == NAMES
    assert [(image["width"], image["height"]) for image in pseudo["images"]] == [(256, 192)] * 4
    results = json.loads((home / "results.json").read_text())
    assert len({result["file_name"] for result in results}) == 4
    assert all(
        r["name"] == NAMES[r["category_id"]] and sum(r["bbox"][1::2]) < 192.1 for r in results
    )


def test_one_class_with_an_odd_id_and_validation_images_in_the_same_folder(
    collages, tmp_path, capsys
):
    coco = read_coco(collages / "train.json")
    for name, ids in (("train", range(3)), ("val", range(3, 5))):
        boxes = [
            box | dict(category_id=42) for box in coco["annotations"] if box["image_id"] in ids
        ]
        content = dict(images=[coco["images"][i] for i in ids], annotations=boxes)
        content["categories"] = [dict(id=42, name="thing")]
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    files = [f"--annotations={tmp_path}/train.json", f"--val-annotations={tmp_path}/val.json"]
    command = ["detect", "train", *files, f"--images={collages}/train", f"--out={tmp_path}/run"]
    main([*command, "--evidence=none", *QUICK])
    assert "3 labelled, 7 unlabelled" in capsys.readouterr().out
    main([*command, "--resume", "--evidence=none", *QUICK])
    assert (
        "mAP" in capsys.readouterr().out
        and "Pseudo-labels by class" in (tmp_path / "run/report.html").read_text()
    )

    shutil.copytree(collages / "val", tmp_path / "new")
    (tmp_path / "new/1.jpg").write_text("broken")
    with pytest.raises(SystemExit, match=r"1 of 4 images failed: .*1\.jpg"):
        main(
            ["detect", "predict", f"{tmp_path}/run", f"{tmp_path}/new", f"--out={tmp_path}/r.json"]
        )
    results = json.loads((tmp_path / "r.json").read_text())
    assert {(r["category_id"], r["file_name"]) for r in results} == {
        (42, f"{n}.jpg") for n in (0, 2, 3)
    }


def test_with_every_image_labelled_training_is_supervised(home, tmp_path, capsys):
    files = [f"--annotations={home}/labels", f"--images={home}/photos", f"--out={tmp_path}"]
    main(["detect", "train", *files, *QUICK])
    said = capsys.readouterr().out
    assert "training is supervised" in said and "no validation set" in said
    assert (
        "rpn_head.rpn_cls.bias"
        in torch.load(tmp_path / "iter_4.pth", weights_only=True)["state_dict"]
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("detect train {files} --out runs/mine", "already holds config.py"),
        ("detect train {files} --out runs/mine --resume", "began with other data"),
        ("detect train {files} --out new --prompt dog=puppy", "must be NAME=TEXT"),
        ("detect train {files} --out new --unlabelled photos", "every image in photos has labels"),
        ("detect train {files} --out new --unlabelled lost", "folder lost does not exist"),
        ("detect predict runs/mine photos --out pseudo.json", "must be a new .json file"),
        ("detect predict photos photos --out new.json", "holds no checkpoint"),
        ("export runs/mine --out exported", "exists already"),
        ("export runs/mine", "give --out"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, home, monkeypatch, command, message):
    monkeypatch.chdir(home)
    before = {path: path.stat().st_mtime_ns for path in home.rglob("[!.]*")}
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        main(command.format(files="--annotations labels --images photos").split())
    assert {path: path.stat().st_mtime_ns for path in home.rglob("[!.]*")} == before


@pytest.mark.parametrize(("box", "side"), [(300, 256), (60, 416), (5, 640)])
def test_small_objects_get_larger_images(box, side):
    images = [dict(id=1, width=1000, height=700)]
    assert (
        _size_for(dict(images=images, annotations=[dict(image_id=1, bbox=[0, 0, box, box])]))
        == side
    )
