"""`plpi export` for Detectron2."""

from collections.abc import Sequence

from detectron2.config import CfgNode

from plpi_ext.d2.config_files import load_config
from plpi_ext.d2.recipes import save_config
from plpi_ext.d2.trainer import PLePITrainer
from plpi_ext.io.checkpoints import load_weights, read_checkpoint, stored_classes, write_plain
from plpi_ext.io.run_folders import export_paths
from plpi_ext.teaching.export import write_pseudo_labels


def export(
    config: str,
    checkpoint: str,
    out: str | None = None,
    pseudo_labels: str | None = None,
    cfg_options: Sequence[str] = (),
) -> None:
    paths = export_paths(out, pseudo_labels, "config.yaml")
    given, saved = load_config(config, cfg_options), read_checkpoint(checkpoint)
    if paths:
        cfg, recipe = PLePITrainer.recipe_of(given)
        detector, weights = recipe.detector(), str(paths[1].absolute())
        load_weights(detector, saved["state_dict"], checkpoint)
        write_plain(paths[1], detector, stored_classes(saved), "model")
        if isinstance(cfg, CfgNode):
            cfg.pop("PLEPI")
            cfg.MODEL.WEIGHTS = weights
        else:
            cfg.pop("plepi", None)
            cfg.train.init_checkpoint = weights
        save_config(cfg, paths[0])
        print(f"{paths[0]} and {paths[1]} run in Detectron2 without plpi_ext")
    if pseudo_labels:
        trainer = PLePITrainer(given)
        load_weights(trainer.pair, saved["state_dict"], checkpoint)
        trainer.prepare_labelling()
        write_pseudo_labels(trainer.pair.labelling, pseudo_labels)
