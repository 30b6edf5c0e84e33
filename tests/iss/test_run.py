import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch

from plpi_ext.cli.main import main
from plpi_ext.errors import InputError
from plpi_ext.iss import decode
from plpi_ext.iss.arrays import ArraySite
from plpi_ext.iss.experiment import open_experiment
from plpi_ext.iss.inference import find_checkpoint, find_spots, load_model
from plpi_ext.iss.simulator import Conditions, SimulatedSite
from plpi_ext.iss.sites import prepare
from plpi_ext.iss.truth import count_right_reads, score_against_truth


def tables(run):
    return [pd.read_csv(run / f"{name}.csv", dtype=dict(site=str)) for name in ("reads", "cells")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_one_command_reads_a_screen(screen, trained):
    reads, cells = tables(trained)
    assert list(reads)[:7] == ["site", "y", "x", "raw_barcode", "barcode", "name", "confidence"]
    scores = score_against_truth(screen.sites, reads, cells)
    assert scores["recall"] > 0.8 and scores["true_fdr"] < 0.03 and scores["cells_right"] > 0.95
    metrics = json.loads((trained / "metrics.json").read_bytes())
    assert metrics["accepted_reads"] == reads.barcode.count() and metrics["estimated_fdr"] <= 0.03
    assert metrics["ngs_r2"] > 0.4 and (trained / "config.py").exists()


def test_a_model_decodes_arrays_and_a_site_without_spots(screen, trained):
    noise = np.random.default_rng(0).poisson(100, screen.pixels.shape)
    images = dict(blank=0 * noise, noise=noise, real=screen.pixels)
    masks = dict.fromkeys(images, screen.unseen.mask)
    result = decode(images, screen.barcodes, cells=masks, model=trained)
    assert set(result.reads.site[result.reads.barcode != ""]) == {"real"}
    assert score_against_truth(dict(real=screen.unseen), result.reads, result.cells)["recall"] > 0.8
    assert decode(images["blank"], screen.barcodes, model=trained).reads.empty


def test_cycles_that_do_not_belong_together_give_next_to_no_reads(screen, trained):
    turned = [
        np.rot90(cycle[:, :: 1 if n < 4 else -1], n, (1, 2))
        for n, cycle in enumerate(screen.pixels)
    ]
    result = decode(np.array(turned), screen.barcodes, model=trained, trust_channels=True)
    assert result.metrics["accepted_reads"] < 0.03 * len(screen.unseen.spots)


def test_tiles_lose_and_double_no_read(screen, trained):
    experiment = open_experiment(*(screen.flags[key] for key in ("images", "channels", "codebook")))
    model = load_model(find_checkpoint(trained), experiment, "fp32")
    with prepare(ArraySite("1", screen.pixels[..., :301, :333], experiment.channels)) as site:
        whole, tiled = (find_spots(site, model, tile) for tile in (384, 30))
    nearest = torch.cdist(whole.points.double(), tiled.points.double()).argmin(dim=1)
    assert len(whole.points) == len(tiled.points) == len(nearest.unique()) > 50
    torch.testing.assert_close(whole.points, tiled.points[nearest], atol=1e-2, rtol=0)
    torch.testing.assert_close(whole.log_probs, tiled.log_probs[nearest], atol=0.05, rtol=0.01)


def test_a_stopped_run_goes_on_from_its_last_site(screen, trained, tmp_path):
    run = Path(shutil.copytree(trained, tmp_path / "run"))
    for name in ("sites/2.npz", "reads.csv", "cells.csv"):
        (run / name).unlink()
    kept = [run / "sites/1.npz", find_checkpoint(run)]
    written = [path.stat().st_mtime_ns for path in kept]
    screen.run(run, "--resume", iters=500)
    assert [path.stat().st_mtime_ns for path in kept] == written
    assert (run / "reads.csv").read_bytes() == (trained / "reads.csv").read_bytes()


def test_a_site_whose_files_changed_is_decoded_again(screen, trained, tmp_path):
    data = Path(shutil.copytree(Path(screen.flags["ngs"]).parent, tmp_path / "data"))
    flags = dict(model=trained, cells=data / "site{site}_cells.tif")
    screen.run(tmp_path / "run", **flags)
    tifffile.imwrite(data / "site2_cells.tif", np.zeros((384, 384), "u1"))
    assert set(tables(screen.run(tmp_path / "run", "--resume", **flags))[1].site) == {"1"}


@pytest.mark.parametrize(
    ("more", "changes", "cause"),
    [
        ((), {}, "already holds a run; pass --resume"),
        (("--resume",), dict(fdr=0.1), "started with another setting of fdr"),
        (("--resume",), dict(channels="0=C,1=A,2=G,3=T"), "another setting of channels"),
        (("--resume",), dict(cells=None), "without the cell masks that it had"),
        (("--resume",), dict(fdr=5), "fdr is a share between 0 and 1"),
    ],
)
def test_an_earlier_run_is_left_intact(screen, trained, more, changes, cause):
    before = contents(trained)
    with pytest.raises(SystemExit, match=cause):
        screen.run(trained, *more, iters=500, **changes)
    assert contents(trained) == before


@pytest.mark.parametrize("with_model", [False, True])
def test_a_wrong_channel_order_stops_the_run_and_names_the_right_one(
    screen, trained, tmp_path, with_model
):
    with pytest.raises(SystemExit, match=r"does not fit.* with --channels 0=A,1=C,2=G,3=T\. "):
        screen.run(tmp_path / "run", channels="0=A,1=G,2=C,3=T", model=with_model and trained)
    assert not list(tmp_path.iterdir())


def test_cycles_in_reverse_and_another_samples_codebook_are_named(screen):
    with pytest.raises(InputError, match="--letters 6,5,4,3,2,1"):
        decode(screen.pixels[::-1], screen.barcodes)
    others = [
        "".join(letters) for letters in np.random.default_rng(1).choice(list("ACGT"), (20, 6))
    ]
    with pytest.raises(InputError, match="this sample's codebook"):
        decode(screen.pixels, others)


def test_input_that_cannot_be_decoded_is_refused(screen, trained):
    full = ["".join("ACGT"[i] for i in index) for index in np.ndindex(4, 4, 4)]
    for images, barcodes, options, cause in (
        (screen.pixels[:5], screen.barcodes, dict(model=trained), "trained on cycles for"),
        (screen.pixels[:3], full, {}, "wrong reads cannot be told from right ones"),
        (screen.pixels * 0, screen.barcodes, {}, "only 0 spots stay in place"),
        (screen.pixels[..., :9], screen.barcodes, {}, "a side may be 32 to"),
        (screen.pixels[0], screen.barcodes, {}, "should be numbers shaped"),
    ):
        with pytest.raises(InputError, match=cause):
            decode(images, barcodes, **options)


def test_a_run_that_stopped_in_training_is_no_model_until_it_is_resumed(screen, trained, tmp_path):
    run = Path(shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("sites")))
    checkpoint = torch.load(run / "iter_500.pth")
    checkpoint["meta"]["iter"] = 490
    torch.save(checkpoint, run / "iter_490.pth")
    (run / "iter_500.pth").unlink()
    with pytest.raises(InputError, match="was stopped early"):
        decode(screen.pixels, screen.barcodes, model=run)
    screen.run(run, "--resume", iters=500)
    assert decode(screen.pixels, screen.barcodes, model=run).metrics["accepted_reads"] > 100


def test_barcodes_that_training_never_saw_are_still_read(screen, tmp_path):
    spots = screen.unseen.spots
    known = sorted(set(screen.barcodes) - set(spots.barcode.value_counts().index[::3]))
    decode(screen.pixels, known, iters=500, out=tmp_path)
    reads = decode(screen.pixels, screen.barcodes, model=tmp_path).reads
    withheld = spots[~spots.barcode.isin(known)]
    assert count_right_reads(withheld, reads) > 0.75 * len(withheld) > 30


def test_a_newer_format_is_refused(screen, trained, tmp_path):
    run = Path(shutil.copytree(trained, tmp_path / "run"))
    (run / "run.json").write_text(json.dumps(dict(plpi_format=2)))
    with pytest.raises(SystemExit, match="has format 2"):
        screen.run(run, "--resume", iters=500)


def test_names_stay_text_in_the_report_and_the_tables(screen, trained, tmp_path):
    names = dict.fromkeys(screen.barcodes, "=<b>$x$")
    decode({"<i>/..": screen.pixels}, names, model=trained, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "=&lt;b&gt;$x$" in page and "<b>" not in page and "<i>" not in page
    assert page.count("<img") == 5
    assert set(pd.read_csv(tmp_path / "reads.csv").name.dropna()) == {"'=<b>$x$"}


def test_the_same_seed_gives_the_same_reads(screen):
    first, second = (decode(screen.pixels, screen.barcodes, iters=80).reads for _ in range(2))
    assert len(first) > 20
    pd.testing.assert_frame_equal(first, second)


def options(screen, *more):
    files = [f"sequencing.{key}={screen.flags[key]}" for key in ("images", "channels", "codebook")]
    steps = ["custom_hooks.0.burn_in=2", "custom_hooks.0.ramp=2", "default_hooks.logger.interval=2"]
    return ["--cfg-options", *files, *steps, "train_cfg.max_iters=6", *more]


@pytest.mark.parametrize("config", ["iss_burn_in", "iss_location", "iss_plepi"])
@pytest.mark.parametrize("labels", ["LQ", "HQ"])
def test_the_ablation_configs_train(screen, trained, tmp_path, config, labels):
    calls = [f"sequencing.calls={trained / 'reads.csv'}"] if labels == "HQ" else []
    start = f"load_from={find_checkpoint(trained)}"
    main(["train", config, f"--work-dir={tmp_path}", *options(screen, start, *calls)])
    (log,) = tmp_path.glob("*/vis_data/scalars.json")
    last = json.loads(log.read_text().splitlines()[-1])
    assert 0 < last["loss_letters"] < 1
    assert ("pseudo/mediocre" in last) == (config != "iss_burn_in")


def test_a_damaged_site_is_named_and_the_others_are_decoded(screen, trained, tmp_path):
    data = Path(shutil.copytree(Path(screen.flags["ngs"]).parent, tmp_path / "data"))
    path, flags = data / "site1_cycle3.tif", dict(images=data / "site{site}_cycle{cycle}.tif")
    tifffile.imwrite(path, tifffile.imread(path), compression="zlib", photometric="minisblack")
    whole = path.read_bytes()
    path.write_bytes(whole[:5000] + bytes(500) + whole[5500:])
    with pytest.raises(SystemExit, match=r"lack 1 of 2 sites.*site1_cycle3\.tif"):
        screen.run(tmp_path / "run", iters=40, **flags)
    assert set(tables(tmp_path / "run")[1].site) == {"2"}
    assert "site1_cycle3.tif" in (tmp_path / "run/report.html").read_text()
    path.write_bytes(whole)
    assert set(tables(screen.run(tmp_path / "run", "--resume", iters=40, **flags))[1].site) == {
        *"12"
    }


def test_a_saved_config_resumes(screen, tmp_path):
    main(["train", "iss_plepi", f"--work-dir={tmp_path}", *options(screen)])
    more = ["--resume", "--cfg-options", "train_cfg.max_iters=8"]
    main(["train", str(tmp_path / "iss_plepi.py"), *more])
    assert find_checkpoint(tmp_path).name == "iter_8.pth"


def test_real_unaligned_files(real_data, tmp_path):
    folder = real_data / "iss-cultured/HM"
    flags = [
        f"--images={folder}/{{cycle}}/{{channel}}.TIF",
        f"--codebook={folder}/barcode_info.txt",
    ]
    main(
        [
            "iss",
            "decode",
            *flags,
            "--channels=Y5=A,FAM=T,TXR=C,Y3=G",
            "--iters=600",
            f"--out={tmp_path}",
        ]
    )
    (site,) = json.loads((tmp_path / "metrics.json").read_bytes())["by_site"]
    assert 10 < max(shift["x"] for shift in site["shifts"]) < 20
    # About 300 spots can be counted. Thousands would be the cells' texture, read as a barcode.
    assert 200 < site["accepted_reads"] < 500


def test_a_few_short_barcodes_are_not_read_into_autofluorescence():
    barcodes = ["GGTG", "ACGT", "TTGT", "CATA", "GTGT"]
    conditions = Conditions(512, brightness=200, background=300, specks_per_cell=3)
    site = SimulatedSite(barcodes, conditions, seed=7)
    result = decode(np.array(list(site.images())), barcodes, cells=site.mask, iters=700)
    scores = score_against_truth({"1": site}, result.reads, result.cells)
    assert scores["recall"] > 0.3 and scores["true_fdr"] < 0.05


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_and_decodes(screen, trained):
    experiment = open_experiment(*(screen.flags[key] for key in ("images", "channels", "codebook")))
    assert load_model(find_checkpoint(trained), experiment).teacher_updates.is_cuda
    assert score_against_truth(screen.sites, *tables(trained))["recall"] > 0.8
