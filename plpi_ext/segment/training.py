"""Training on a folder: the flags become an ordinary config, which `PURunner` runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from plpi_ext.core.ranks import from_first_rank
from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.progress import runner_in, train_with_bar
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.locks import holding
from plpi_ext.io.run_folders import check_out_folder
from plpi_ext.mmseg import PURunner
from plpi_ext.mmseg.cases import Places
from plpi_ext.mmseg.expansion import split_of
from plpi_ext.segment.report import summary_of, write_report

METHODS = ("supervised", "threshold", "pu")
OUTPUTS = ("config.py", "metrics.json", "report.html", "pseudo_labels", "iter_*.pth")


def _absolute(places: Places | None) -> list[str] | None:
    listed = [places] if isinstance(places, (str, Path)) else places
    return [str(Path(place).absolute()) for place in listed] if listed else None


def _set_method(cfg: Config, method: str | None, unlabelled: Places | None) -> None:
    any_unlabelled = unlabelled or split_of(cfg).unlabelled
    if method is None:
        method = "pu" if any_unlabelled else "supervised"
    if method not in METHODS:
        raise InputError(f"method is {method!r}; use {', '.join(METHODS)}")
    if method == "supervised":
        cfg.pu = None
    elif not any_unlabelled:
        raise InputError(f"--method {method} needs images without masks; give --unlabelled")
    else:
        cfg.merge_from_dict({"pu.unlabelled": _absolute(unlabelled)})
        if method == "threshold":
            cfg.merge_from_dict({"pu.generator.select": "none"})


def _write_results(out: Path, runner: PURunner) -> dict[str, Any]:
    saved = out / "metrics.json"
    metrics = json.loads(saved.read_bytes()) if runner.scored else dict(step=runner.iter)
    metrics |= write_report(out, runner, metrics)
    write_json(saved, metrics)
    return dict(metrics)


def train_files(
    images: Places,
    masks: Places,
    out: str | Path,
    unlabelled: Places | None = None,
    val_images: Places | None = None,
    val_masks: Places | None = None,
    method: str | None = None,
    iters: int | None = None,
    seed: int = 0,
    resume: bool = False,
    config: str = "unet_pu",
    cfg_options: Sequence[str] = (),
) -> dict[str, Any]:
    """What `plpi segment train` does. Returns the metrics."""
    out, cfg = Path(out), load_config(config, cfg_options)
    if cfg.get("runner_type") != "PURunner" or cfg.get("data") is None:
        raise InputError(f"config {config} is not a segmentation config with a data block")
    if seed < 0:
        raise InputError("seed must be at least 0")
    files = dict(images=images, masks=masks, val_images=val_images, val_masks=val_masks)
    cfg.data = {key: _absolute(places) for key, places in files.items()}
    cfg.fold, cfg.randomness = None, dict(seed=seed)
    cfg.train_cfg.max_iters = cfg.train_cfg.max_iters if iters is None else iters
    _set_method(cfg, method, unlabelled)
    with holding(out):
        check_out_folder(out, OUTPUTS, resume)
        runner = runner_in(PURunner, cfg, out)
        print(runner.describe(), flush=True)
        train_with_bar(runner)
        metrics = from_first_rank(lambda: _write_results(out, runner))
    print(f"{summary_of(metrics)} See {out / 'report.html'}")
    return metrics
