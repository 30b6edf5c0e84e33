"""A trained model, and the spots that it finds in a site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.device import get_device
from torch import Tensor

from plpi_ext.core.precision import autocast_forward, compute_dtype
from plpi_ext.errors import InputError
from plpi_ext.io.checkpoints import read_checkpoint
from plpi_ext.io.run_folders import latest_checkpoint
from plpi_ext.iss.experiment import Experiment
from plpi_ext.iss.sites import PreparedSite

TILE = 384
FAINTEST = 0.01  # the objectness worth reading: lower than in training, as the codebook judges next


def find_checkpoint(model: str | Path) -> Path:
    checkpoint = Path(model) if Path(model).is_file() else latest_checkpoint(model)
    if checkpoint is None:
        raise InputError(f"{model} holds no trained model (iter_N.pth)")
    return checkpoint


def load_model(path: Path, experiment: Experiment, precision: str = "auto") -> Any:
    """The `SpotTeacherStudent` in a checkpoint, if it was trained on cycles like these."""
    checkpoint = read_checkpoint(path)
    run = checkpoint["meta"].get("run", {})
    if "list of letters" not in run:
        raise InputError(f"{path} is not a sequencing model")
    if checkpoint["meta"]["iter"] < checkpoint["message_hub"]["runtime_info"]["max_iters"]:
        raise InputError(f"the training of {path.parent} was stopped early; resume it first")
    if run["list of letters"] != list(experiment.letters):
        then, now = ([n + 1 for n in part] for part in (run["list of letters"], experiment.letters))
        raise InputError(
            f"{path} was trained on cycles for the letters {then}, but these are {now}"
        )
    if run["use of an anchor"] != experiment.has_anchor:
        had = "with" if run["use of an anchor"] else "without"
        raise InputError(f"{path} was trained {had} an anchor channel, and decodes only {had} one")
    model = MODELS.build(ConfigDict(run["model"], _scope_="mmdet"))
    model.load_state_dict(checkpoint["state_dict"])
    device = torch.device(get_device())
    for part in (model.teacher.backbone, model.teacher.rpn_head):
        autocast_forward(part, compute_dtype(precision, device), float32_output=False)
    return model.to(device).eval()


@dataclass(frozen=True)
class SiteSpots:
    """The fields of `Spots` for a whole site, and the `gains` (C, 4) of its planes."""

    points: Tensor
    log_probs: Tensor
    is_spot: Tensor
    intensities: Tensor
    gains: Tensor


def find_spots(site: PreparedSite, model: Any, tile: int = TILE) -> SiteSpots:
    points, log_probs, is_spot, intensities = map(
        torch.cat, zip(*_tiles(site, model, tile), strict=True)
    )
    return SiteSpots(points, log_probs, is_spot, intensities, model.teacher.roi_head.gains.cpu())


def _tiles(site: PreparedSite, model: Any, tile: int) -> Iterator[list[Tensor]]:
    """Each tile is read with a margin wider than the network sees, and keeps its core's peaks."""
    detector, size = model.teacher, torch.tensor(site.stack.size)
    margin = (max(detector.backbone.reach, detector.roi_head.radius) + 3) // 2 * 2
    consensus = replace(model.consensus, background=min(FAINTEST, model.consensus.background))
    for top, left in product(*(range(0, length, tile) for length in site.stack.size)):
        origin = torch.tensor([top, left]) - margin
        core = (size - origin - margin).clamp_max(tile)
        planes = site.window(*origin.tolist(), *(core + core % 2 + 2 * margin).tolist())
        spots = detector.detect(planes.to(model.teacher_updates.device), consensus)
        pixels = spots.pixels.cpu() - margin
        own = ((pixels >= 0) & (pixels < core)).all(dim=1)
        points = (spots.points.cpu() + origin).clamp_min(0).minimum(size - 1)
        parts = (points, spots.log_probs, spots.is_spot, spots.intensities)
        yield [part.cpu()[own] for part in parts]
