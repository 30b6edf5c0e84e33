import json
import shutil

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from plpi_ext.cli.main import main
from plpi_ext.core.centre_lines import CentreLines, compare, heatmap
from plpi_ext.io.centre_lines import read_centre_lines, write_swc

SMALL = ["model.backbone.widths=[8,16]", "train_dataloader.batch_size=4", "pu.rounds=1"]


def train(root, *flags, iters=4, patch="[32,32]"):
    folders = [f"--{name}={root / name}" for name in ("images", "masks")]
    options = ["--cfg-options", *SMALL, f"patches.size={patch}"]
    main(
        [
            "segment",
            "train",
            *folders,
            f"--out={root / 'run'}",
            f"--iters={iters}",
            *flags,
            *options,
        ]
    )
    return json.loads((root / "run/metrics.json").read_text())


def predict(run, images, out, *flags):
    main(["segment", "predict", str(run), str(images), f"--out={out}", *flags])


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.fixture
def root(vessels, tmp_path):
    return shutil.copytree(vessels / "labelled", tmp_path / "données [1]")


@pytest.fixture(scope="module")
def trained(vessels, tmp_path_factory):
    root = shutil.copytree(vessels / "labelled", tmp_path_factory.mktemp("run") / "data")
    shutil.copytree(vessels / "unlabelled/images", root / "images", dirs_exist_ok=True)
    (root / "images/<b>$_$.png").write_bytes(b"damaged")
    (root / "images/notes.txt").write_text("no image")
    train(root, iters=160)
    return root / "run"


def test_a_run_leaves_its_config_scores_and_report(trained):
    assert json.loads((trained / "metrics.json").read_text())["training_dice"] > 0.8
    assert "PURunner" in (trained / "config.py").read_text()
    page = (trained / "report.html").read_text()
    assert page.count("data:image/png") == 2 and "These are training images" in page
    assert "1 could not be used" in page and "&lt;b&gt;" in page and "<b>" not in page


def test_predictions_keep_each_inputs_size_and_the_masks_values(trained, vessels, tmp_path):
    picture = Image.open(vessels / "val/images/val_0.png")
    truth = np.asarray(Image.open(vessels / "val/masks/val_0.png")) > 0
    (images := tmp_path / "images/day 2").mkdir(parents=True)
    picture.crop((0, 0, 61, 47)).save(images / "odd.v2.PNG")
    tifffile.imwrite(images / "deep.tif", np.asarray(picture).astype(np.uint16) * 16)
    picture.convert("L").save(images / "grey.bmp")
    picture.crop((0, 0, 1, 3)).save(images / "tiny.png")
    predict(trained, images.parent, tmp_path / "out")
    found = {p.name: np.asarray(Image.open(p)) for p in (tmp_path / "out/day 2").iterdir()}
    assert found.pop("tiny.png").shape == (3, 1)
    assert dice(found.pop("odd.v2.png") == 255, truth[:47, :61]) > 0.75
    assert [dice(found[name] == 255, truth) > 0.75 for name in ("deep.png", "grey.png")] == [
        True
    ] * 2


def test_predicting_overwrites_nothing_and_goes_past_a_damaged_image(trained, root):
    before = (root / "images/labelled_0.png").read_bytes()
    with pytest.raises(SystemExit, match=r"labelled_0\.png is an input image"):
        predict(trained, root / "images", root / "images")
    assert (root / "images/labelled_0.png").read_bytes() == before
    (root / "images/a.png").write_bytes(before[:99])
    with pytest.raises(SystemExit, match=r"1 of 3 images failed: cannot read image .*a\.png"):
        predict(trained, root / "images", root / "out")
    (root / "images/a.png").write_bytes(before)
    with pytest.raises(SystemExit, match="already holds a result for labelled_0"):
        predict(trained, root / "images", root / "out")
    predict(trained, root / "images", root / "out", "--resume")
    assert len(list((root / "out").iterdir())) == 3


def test_an_unfinished_run_does_not_predict_in_silence(trained, root):
    (root / "run").mkdir()
    shutil.copy(min(trained.glob("iter_*.pth"), key=lambda p: len(p.name)), root / "run")
    with pytest.raises(SystemExit, match=r"stopped at step \d+ of 160"):
        predict(root / "run", root / "images", root / "out")


def test_a_run_is_never_replaced_or_mixed_with_another(root, vessels):
    first = train(root)
    with pytest.raises(SystemExit, match="already holds"):
        train(root)
    assert train(root, "--resume") == first
    for kind in ("images", "masks"):
        shutil.copy(vessels / "val" / kind / "val_0.png", root / kind)
    with pytest.raises(SystemExit, match=r"cannot resume .*labelled images"):
        train(root, "--resume")


def test_several_classes_are_read_from_the_masks(root):
    for path in (root / "masks").iterdir():
        mask = np.asarray(Image.open(path)) // 255 * 7
        mask[:30] //= 2
        Image.fromarray(mask).save(path)
    (root / "val").mkdir()
    (root / "masks/labelled_1.png").rename(root / "val/labelled_1.png")
    assert {"dice", "dice/3", "dice/7"} <= train(root, f"--val-masks={root / 'val'}").keys()


def blank_masks(root):
    for path in (root / "masks").iterdir():
        Image.new("L", (75, 75)).save(path)


@pytest.mark.parametrize(
    ("spoil", "flag", "message"),
    [
        (lambda r: (r / "images/labelled_0.png").unlink(), "", "labelled_0.png has no image"),
        (
            lambda r: Image.new("L", (70, 75)).save(r / "masks/labelled_1.png"),
            "",
            "labelled_1.png is 70x75, but its image .* is 75x75",
        ),
        (
            lambda r: Image.new("L", (75, 75)).save(r / "masks/labelled_1_mask.gif"),
            "",
            "labelled_1.png fits both",
        ),
        (blank_masks, "", "no mask has any foreground"),
        (lambda r: (r / "images/labelled_1.png").write_text("?"), "", "cannot read .*labelled_1"),
        (lambda r: shutil.rmtree(r / "masks"), "", "masks does not exist"),
        (lambda r: None, "--method=pu", "needs images without masks"),
        (lambda r: None, "--unlabelled={}/images", "no unlabelled image"),
        (lambda r: None, "--val-masks={}/masks", "both a training and a validation image"),
        (lambda r: None, "--iters=0", "at least 2 steps"),
        (
            lambda r: tifffile.imwrite(r / "stack.tif", np.zeros((9, 9, 9), np.uint8)),
            "--unlabelled={}/stack.tif",
            "stack.tif is 3D, but the labelled images are 2D",
        ),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(root, spoil, flag, message):
    spoil(root)
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        train(root, *([flag.format(root)] if flag else []))
    assert not (root / "run").exists()


def tube(seed):
    """A bent line, and a noisy volume that shows it."""
    random = np.random.default_rng(seed)
    points = np.c_[random.uniform(4, 12, 4), random.uniform(6, 34, 4), np.linspace(3, 44, 4)]
    lines = CentreLines(points, np.arange(4) - 1)
    return lines, (heatmap(lines, (17, 41, 48), 1.2) + random.normal(300, 20, (17, 41, 48))).astype(
        np.uint16
    )


def test_centre_lines_in_stacks_are_learnt_and_traced(tmp_path):
    (tmp_path / "images").mkdir()
    for seed, folder in enumerate(["masks", "val", "hidden"]):
        lines, volume = tube(seed)
        tifffile.imwrite(tmp_path / f"images/{seed}.tif", volume)
        write_swc(tmp_path / folder / f"{seed}.swc", lines)
    metrics = train(tmp_path, f"--val-masks={tmp_path / 'val'}", iters=200, patch="[8,16,16]")
    assert min(metrics["coverage_3"], metrics["precision_3"]) > 0.9
    predict(tmp_path / "run", tmp_path / "images/2.tif", tmp_path / "out")
    assert tifffile.imread(tmp_path / "out/2.tif").shape == volume.shape
    assert (
        compare(read_centre_lines(tmp_path / "out/2.swc", volume.shape), lines)["coverage_3"] > 0.9
    )


def test_nifti_masks_are_learnt_and_predicted_at_another_spacing(tmp_path):
    def save(path, volume, depth):
        path.parent.mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(volume.T, np.diag([-1, 1, depth, 1])), path)

    def mask(lines):
        return heatmap(lines, (17, 41, 48), 1.2) > 60

    lines, volume = tube(0)
    save(tmp_path / "images/a.nii.gz", volume, 1)
    save(tmp_path / "masks/a.nii.gz", mask(lines).astype(np.uint8), 1)
    lines, volume = tube(1)
    save(tmp_path / "images/b.nii.gz", volume[::2], 2)
    train(tmp_path, iters=150, patch="[8,16,16]")
    predict(tmp_path / "run", tmp_path / "images/b.nii.gz", tmp_path / "out")
    found = nibabel.load(tmp_path / "out/b.nii.gz")
    assert np.array_equal(found.affine, np.diag([-1, 1, 2, 1]))
    assert dice(np.asarray(found.dataobj).T == 1, mask(lines)[::2]) > 0.7


def test_the_demo_ends_with_both_scores(tmp_path, capsys):
    main(["segment", "demo", "--iters=2", f"--out={tmp_path}"])
    assert "supervised " in capsys.readouterr().out.rpartition("made-up images")[2]
    assert (tmp_path / "2_steps/pu/report.html").exists()
