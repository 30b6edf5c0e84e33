import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from plpi_ext.engine.config_files import load_config
from plpi_ext.errors import InputError
from plpi_ext.io.config_paths import SHIPPED
from plpi_ext.mmseg import PUPseudoLabelGenerator, generator, jobs
from plpi_ext.mmseg.expansion import split_of
from plpi_ext.mmseg.loop import Stages

ROOT = Path(__file__).parents[2]
SMALL = ["patches.size=[32,32]", "train_dataloader.batch_size=4", "windows.mirrors=1"]
NARROW = "model.backbone.widths=[8,16]"


@pytest.fixture(scope="module")
def folders(vessels):
    return [
        f"data.root={vessels}",
        "data.images=labelled/images",
        "data.masks=labelled/masks",
        "data.val_images=val/images",
        "data.val_masks=val/masks",
        f"pu.unlabelled={vessels}/unlabelled/images",
        *SMALL,
    ]


@pytest.fixture(scope="module")
def options(folders):
    return [*folders, NARROW, "train_cfg.max_iters=160", "pu.first_stage=0.75", "pu.rounds=2"]


@pytest.fixture(scope="module")
def finished(options, tmp_path_factory):
    return jobs.train("unet_pu", str(tmp_path_factory.mktemp("run")), options)


def masks_in(folder):
    return {path.name: np.asarray(Image.open(path)) for path in sorted(Path(folder).glob("*.png"))}


def test_pseudo_labels_are_ordinary_masks_that_pu_learning_adds_to(finished, vessels):
    folder = Path(finished.work_dir, "pseudo_labels/iter_120")
    truths, confident = masks_in(vessels / "unlabelled/masks"), masks_in(folder / "confident")
    assert list(masks_in(folder / "masks")) == list(truths)
    for name, mask in masks_in(folder / "masks").items():
        selected = mask != confident[name]
        assert set(np.unique(mask)) == {0, 1, 255}
        assert set(mask[selected]) == {0, 1} and (confident[name][selected] == 255).all()
        assert (mask == truths[name] // 255)[mask != 255].mean() > 0.95


def test_pseudo_labelled_patches_join_the_batch_and_the_teacher_learns(finished):
    assert finished.batches[0]["inputs"].shape == (6, 3, 32, 32)
    assert json.loads(Path(finished.work_dir, "metrics.json").read_text())["dice"] > 0.8


def test_the_saved_config_scores_the_checkpoint_as_training_did(finished, tmp_path):
    run = Path(finished.work_dir)
    scores = jobs.test(str(run / "unet_pu.py"), str(run / "iter_160.pth"), str(tmp_path))
    assert scores["dice"] == json.loads((run / "metrics.json").read_text())["dice"]


def test_a_run_stopped_while_pseudo_labelling_resumes_to_the_same_weights(
    finished, options, tmp_path, monkeypatch
):
    write, written = generator.write_raster, []

    def write_until_stopped(path, *arguments):
        if len(written) == 9:  # halfway through the second round's second image
            raise KeyboardInterrupt
        written.append(write(path, *arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(generator, "write_raster", write_until_stopped)
        jobs.train("unet_pu", str(tmp_path), options)
    (kept,) = tmp_path.glob("pseudo_labels/iter_140/masks/*")
    stamp = kept.stat().st_mtime_ns
    with pytest.raises(InputError, match="other settings"):
        jobs.train("unet_pu", str(tmp_path), [*options, "pu.generator.select=none"], resume="auto")
    resumed = jobs.train("unet_pu", str(tmp_path), options, resume="auto")
    assert kept.stat().st_mtime_ns == stamp
    torch.testing.assert_close(
        resumed.model.state_dict(), finished.model.state_dict(), rtol=0, atol=0
    )


def test_pooling_learns_one_rule_and_the_papers_settings_add_only_negatives(finished, tmp_path):
    paper = dict(load_config("drive_paper_pu").pu.generator, nnpu=dict(epochs=20, anchor=None))
    del paper["type"]
    shares = {}
    for pooled in (False, True):
        folder = tmp_path / str(pooled)
        PUPseudoLabelGenerator(finished.model, finished.batches, pooled, **paper).generate(folder)
        pairs = zip(
            *(masks_in(folder / kind).values() for kind in ("masks", "confident")), strict=True
        )
        settled = [mask[confident == 255] for mask, confident in pairs]
        assert set(np.concatenate(settled)) == {0, 255}
        assert (np.concatenate(settled) == 0).mean() == pytest.approx(0.2, abs=0.01)
        shares[pooled] = [(pixels == 0).mean() for pixels in settled]
    assert np.ptp(shares[False]) < 0.01 < np.ptp(shares[True])


@pytest.mark.parametrize(
    ("config", "change"),
    [("frunet_pu", "model.backbone.width=2"), ("segformer_pu", "model.decode_head.channels=16")],
)
def test_other_models_are_pseudo_labelled_from_their_own_features(
    folders, tmp_path, config, change
):
    steps = ["train_cfg.max_iters=3", "pu.rounds=1", "patches.size=[64,64]"]
    steps += ["fitting.foreground_bias=0"]
    runner = jobs.train(config, str(tmp_path), [*folders, change, *steps])
    (tile,) = runner.model.tiles(runner.batches.view(runner.scored[0]), features=True)
    features = tile.features(torch.ones(75, 75, dtype=torch.bool))
    logits = features @ runner.model.classifier().T + runner.model.teacher.decode_head.conv_seg.bias
    torch.testing.assert_close(logits.T, tile.logits().flatten(1), atol=0.02, rtol=0.02)
    assert len(masks_in(tmp_path / "pseudo_labels/iter_1/masks")) == 3


@pytest.mark.parametrize("foreground", [1, 255])
def test_a_stock_config_keeps_its_own_data_pipeline(vessels, tmp_path, monkeypatch, foreground):
    root = tmp_path / "data/DRIVE"
    for ours, theirs in dict(
        labelled="training", val="validation", unlabelled="unlabelled"
    ).items():
        shutil.copytree(vessels / ours / "images", root / "images" / theirs)
        (root / "annotations" / theirs).mkdir(parents=True)
        for name, mask in masks_in(vessels / ours / "masks").items():
            path = root / "annotations" / theirs / name.replace(".png", "_manual1.png")
            Image.fromarray(mask // 255 * foreground).save(path)
    monkeypatch.chdir(tmp_path)
    options = ["model.backbone.base_channels=2", "train_cfg.max_iters=3", "pu.rounds=1"]
    options += ["model.decode_head.in_channels=2", "model.auxiliary_head.in_channels=4"]
    options += ["model.test_cfg.crop_size=(320,320)", "model.test_cfg.stride=(320,320)"]
    options += ["model.decode_head.channels=4", "train_dataloader.num_workers=1"]
    options += [f"{phase}_dataloader.num_workers=1" for phase in ("val", "test")]
    runner = jobs.train("mmseg_unet_pu", "run", options)
    samples = [s for draw in range(3) for s in runner.batches[draw]["data_samples"]]
    assert [Path(s.img_path).parent.name for s in samples[:6]] == 4 * ["training"] + 2 * [
        "unlabelled"
    ]
    labels = torch.cat([s.gt_sem_seg.data for s in samples if "training" in s.img_path])
    assert labels.unique().tolist() == [0, 1]
    assert {m.shape for m in masks_in("run/pseudo_labels/iter_1/masks").values()} == {(75, 75)}
    trained = json.loads(Path("run/metrics.json").read_text())
    tested = jobs.test("mmseg_unet_pu", "run/iter_3.pth", "test", options)
    assert (tested["dice"], tested["mDice"]) == (trained["dice"], trained["mDice"])
    (damaged := max((root / "images/training").iterdir())).write_text("damaged")
    with pytest.raises(InputError, match=f"cannot read image .*{damaged.name}"):
        jobs.train("mmseg_unet_pu", "refused", options)
    assert not Path("refused").exists()


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("segmentation/*_pu.py")), ids=lambda p: p.stem)
def test_a_pu_config_is_short(path):
    assert len(path.read_text().splitlines()) <= 15
    assert Stages(**load_config(path).pu).steps(1000)[0] > 0


@pytest.mark.parametrize("paper", ["", "paper_"])
@pytest.mark.parametrize(
    ("name", "folder", "counts"),
    [("drive", "DRIVE", [2, 4, 26]), ("chase", "CHASE_DB1", [2, 5, 15])],
)
def test_every_row_of_the_papers_table_has_the_same_fold(real_data, paper, name, folder, counts):
    splits = {
        row: split_of(load_config(f"{name}_{paper}{row}", [f"data.root={real_data / folder}"]))
        for row in ("supervised", "thresholds", "pooled", "pu", "full")
    }
    full, split = splits.pop("full"), splits["pu"]
    assert all(other == split for other in splits.values())
    assert [len(split.labelled), len(split.unlabelled), len(split.scored)] == counts
    assert not any(case.mask for case in split.unlabelled)
    assert (len(full.labelled), full.scored) == (counts[0] + counts[1], split.scored)
    names = {case.name for case in (*full.labelled, *full.scored)}
    assert len(names) == sum(counts) and not names & {"21_training", "28_training", "Image_03R"}


def test_the_papers_settings_train(real_data, tmp_path):
    options = [f"data.root={real_data / 'DRIVE'}", "fold.leave_out=['[0-2]*', '3[0-6]*']"]
    options += ["fold.unlabelled=1", "train_cfg.max_iters=2", "pu.generator.nnpu.epochs=2", NARROW]
    runner = jobs.train("drive_paper_pu", str(tmp_path), options)
    assert type(runner.optim_wrapper.optimizer) is torch.optim.Adam
    assert len(masks_in(tmp_path / "pseudo_labels/iter_1/masks")) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_training_on_a_gpu(options, tmp_path, precision):
    runner = jobs.train("unet_pu", str(tmp_path), [*options, f"precision={precision}"])
    assert next(runner.model.parameters()).is_cuda and runner.val()["dice"] > 0.8


def test_frunet_trains_on_volumes_and_a_flat_model_is_refused(tmp_path):
    volume = np.random.default_rng(0).random((9, 20, 22), np.float32)
    for name, values in {"a": volume, "b": volume, "a_mask": np.uint8(volume > 0.7)}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", values)
    options = [f"data.images={tmp_path}", f"data.masks={tmp_path}", "train_cfg.max_iters=2"]
    with pytest.raises(InputError, match="MixVisionTransformer is 2D"):
        jobs.train("segformer_pu", str(tmp_path / "run"), options)
    jobs.train("frunet_pu", str(tmp_path / "run"), [*options, "model.backbone.width=2"])
    assert tifffile.imread(tmp_path / "run/pseudo_labels/iter_1/masks/b.tif").shape == volume.shape


def test_a_supervised_first_stage_is_shared_and_only_self_training_adds_a_bias(options, tmp_path):
    first = jobs.train(
        "unet_pu", str(tmp_path / "a"), [*options, "pu=None", "train_cfg.max_iters=2"]
    )
    more = [*options, "train_cfg.max_iters=3"]
    second = jobs.train("unet_pu", str(tmp_path / "b"), more, resume=str(tmp_path / "a/iter_2.pth"))
    assert (first.model.prediction_bias, second.model.prediction_bias) == (0, 0.4)
    assert len(masks_in(tmp_path / "b/pseudo_labels/iter_2/masks")) == 3
