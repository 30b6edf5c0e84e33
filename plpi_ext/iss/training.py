"""The runner that sequencing configs name in `runner_type`. Importing this registers it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS
from torch.utils.data import DataLoader

import plpi_ext.mmdet  # noqa: F401  (registers the model)
from plpi_ext.engine import GuardedRunner
from plpi_ext.engine.loop import DrawSampler
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import nearest_folder
from plpi_ext.iss.channel_order import check_channel_order
from plpi_ext.iss.experiment import Experiment, open_experiment
from plpi_ext.iss.tiles import TrainingTiles
from plpi_ext.settings import build_checked


def sequencing_block(
    images: str | None = None,
    channels: str | list[str] | None = None,
    codebook: str | None = None,
    letters: Sequence[int] | None = None,
    calls: str | None = None,
    trust_channels: bool = False,
) -> dict[str, Any]:
    """The `sequencing` block of a config. Its keys are flags of `plpi iss decode`."""
    # mmengine splits an override at its commas.
    channels = ",".join(channels) if isinstance(channels, list) else channels
    files = dict(images=images, channels=channels, codebook=codebook, letters=letters)
    return dict(files=files, calls=calls, trust_channels=trust_channels)


@RUNNERS.register_module()
class SequencingRunner(GuardedRunner):
    """Trains on the sites of a config's `sequencing` block, one tile a step."""

    experiment: Experiment
    tiles: TrainingTiles

    @classmethod
    def from_cfg(cls, cfg: Config, experiment: Experiment | None = None) -> "SequencingRunner":
        """An `experiment` that is already open replaces the block's files."""
        cfg = copy.deepcopy(cfg)
        block = build_checked(sequencing_block, cfg.sequencing)
        if not (experiment or block["files"]["images"]):
            raise InputError("set sequencing.images, sequencing.channels and sequencing.codebook")
        experiment = experiment or open_experiment(**block["files"])
        tiles = TrainingTiles(
            experiment.sites,
            experiment.read_calls(block["calls"]) if block["calls"] else None,
            cfg.train_dataloader.tile,
            cfg.randomness.seed,
            nearest_folder(cfg.work_dir),
        )
        if not block["trust_channels"]:
            check_channel_order(tiles.intensities, experiment)
        cfg.model.detector.roi_head.gains = tiles.gains.tolist()
        runner: SequencingRunner = super().from_cfg(cfg)
        runner.experiment, runner.tiles = experiment, tiles
        runner.bare_model.use_codebook(experiment.codebook.barcodes)
        return runner

    def build_dataloader(self, dataloader: Mapping[str, Any], **_: Any) -> DataLoader[Any]:
        return DataLoader(self.tiles, None, sampler=DrawSampler(self.rank, self.world_size))

    def run_identity(self) -> dict[str, Any]:
        """Also all that `load_model` needs, so that decoding never runs a config."""
        return {
            "total batch": self.world_size,
            "list of letters": list(self.experiment.letters),
            "use of an anchor": self.experiment.has_anchor,
            "codebook": self.experiment.codebook.digest,
            "model": self.cfg.model.to_dict(),
        }
