"""Training on a folder: the flags become an ordinary config, which `PLePIRunner` runs."""

import json
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from plpi_ext.core.ranks import from_first_rank, world_size
from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.progress import runner_in, train_with_bar
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import write_json
from plpi_ext.io.box_labels import read_labels
from plpi_ext.io.coco import Coco, class_names
from plpi_ext.io.images import list_images
from plpi_ext.io.locks import holding
from plpi_ext.io.run_folders import check_out_folder, latest_checkpoint
from plpi_ext.mmdet import PLePIRunner

EVIDENCE = dict(auto="auto", clip="CLIPEvidence", prototypes="PrototypeEvidence", none=None)
OUTPUTS = ("config.py", "metrics.json", "report.html", "iter_*.pth")
USUAL_BOX, SIDES = 24, (256, 640)  # in pixels: what the median box needs, and the images' limits


def _evidence(kind: str, prompts: Sequence[str], classes: Sequence[str]) -> dict[str, Any] | None:
    if kind not in EVIDENCE:
        raise InputError(f"evidence is {kind!r}; use {', '.join(EVIDENCE)}")
    if prompts and kind not in ("auto", "clip"):
        raise InputError(f"prompts are for CLIP, which --evidence {kind} leaves out")
    phrases: dict[str, list[str]] = {}
    for prompt in prompts:
        name = max((n for n in classes if prompt.startswith(f"{n}=")), key=len, default=None)
        if name is None:
            raise InputError(f"--prompt {prompt!r} must be NAME=TEXT, for {', '.join(classes)}")
        phrases.setdefault(name, []).append(prompt.removeprefix(f"{name}="))
    # As pairs, since mmengine cannot write every name as a key.
    given = dict(prompts=list(phrases.items())) if phrases else {}
    return dict(type=EVIDENCE[kind], **given) if EVIDENCE[kind] else None


def _size_for(coco: Coco) -> int:
    """The longer side of an image at which its boxes are large enough to find."""
    longer = {image["id"]: max(image["width"], image["height"]) for image in coco["images"]}
    shares = [
        math.sqrt(a["bbox"][2] * a["bbox"][3]) / longer[a["image_id"]] for a in coco["annotations"]
    ]
    wanted = USUAL_BOX / max(statistics.median(shares or [1]), 1e-6)
    return min(max(32 * math.ceil(wanted / 32), SIDES[0]), SIDES[1])


def _recipe(coco: Coco, options: Sequence[str]) -> Config:
    if torch.cuda.is_available():
        return load_config("pseco_plepi_gpu", options)
    side = _size_for(coco)
    steps = dict(train=2, val=1, test=1).items()
    sizes = [f"{split}_dataloader.dataset.pipeline.{n}.scale=({side},{side})" for split, n in steps]
    return load_config(
        "pseco_plepi_cpu", [*sizes, "plepi.burn_in=None", "plepi.ramp=None", *options]
    )


def _paths(coco: Coco, folder: str | Path) -> list[Path]:
    return [Path(folder, image["file_name"]).resolve() for image in coco["images"]]


def _unlabelled(folder: str | Path, labelled: Sequence[Path], scored: Sequence[Path]) -> list[str]:
    """Validation images are never trained on, even without their labels."""
    if shared := set(labelled) & set(scored):
        print(
            f"{len(shared)} validation images are labelled for training too, so scores will be high"
        )
    taken = {*labelled, *scored}
    return [str(path.absolute()) for path in list_images(folder) if path.resolve() not in taken]


def _keep(out: Path, name: str, content: Any) -> str:
    """Write a copy that the config names. A run that has a checkpoint keeps its own."""
    path = out.absolute() / "labels" / name
    if not latest_checkpoint(out):
        from_first_rank(lambda: write_json(path, content))
    elif (json.loads(path.read_bytes()) if path.exists() else None) != content:
        raise InputError(f"the run in {out} began with other data than this; see {path}")
    return str(path)


def _plepi_block(cfg: Config, unlabelled: str, sources: dict[str, Any] | None) -> dict[str, Any]:
    """The config's own settings of the evidence hold, if they are for the same kind."""
    block = cfg.get("plepi") or {}
    if sources and (block.get("evidence") or {}).get("type") == sources["type"]:
        sources = block["evidence"] | sources
    return dict(block, unlabelled=unlabelled, evidence=sources)


def _train(cfg: Config, out: Path) -> dict[str, Any]:
    runner = runner_in(PLePIRunner, cfg, out)
    train_with_bar(runner)
    if not runner.val_loop:
        from_first_rank(lambda: write_json(out / "metrics.json", dict(step=runner.iter)))
    return dict(json.loads((out / "metrics.json").read_bytes()))


def train_files(
    annotations: str | Path,
    images: str | Path,
    out: str | Path,
    unlabelled: str | Path | None = None,
    val_annotations: str | Path | None = None,
    val_images: str | Path | None = None,
    names: str | Path | None = None,
    evidence: str = "auto",
    prompt: Sequence[str] = (),
    iters: int | None = None,
    seed: int = 0,
    resume: bool = False,
    config: str | None = None,
    cfg_options: Sequence[str] = (),
) -> dict[str, Any]:
    """What `plpi detect train` does. Returns the metrics."""
    out = Path(out)
    if seed < 0 or (iters is not None and iters < 2):
        raise InputError("--seed must be at least 0, and --iters at least 2")
    if val_images and not val_annotations:
        raise InputError("--val-images needs --val-annotations")
    train, val_images = read_labels(annotations, images, names), val_images or images
    val = read_labels(val_annotations, val_images, names) if val_annotations else None
    sources = _evidence(evidence, prompt, class_names(train))
    scored = _paths(val, val_images) if val else []
    others = _unlabelled(unlabelled or images, _paths(train, images), scored)
    if unlabelled and not others:
        raise InputError(f"every image in {unlabelled} has labels; leave out --unlabelled")

    cfg = load_config(config, cfg_options) if config else _recipe(train, cfg_options)
    cfg.update(runner_type="PLePIRunner", fold=None, randomness=dict(seed=seed))
    cfg.custom_imports = cfg.get("custom_imports", dict(imports=["plpi_ext.mmdet"]))
    if iters:
        cfg.train_cfg.max_iters = iters
    if not config:
        cfg.train_cfg.val_interval = max(cfg.train_cfg.max_iters // 4, 250)
        cfg.default_hooks.logger.interval = min(max(cfg.train_cfg.max_iters // 20, 1), 50)
        cfg.auto_scale_lr.base_batch_size *= world_size()  # AdamW's rate should not grow with them
    print(
        f"Images: {len(train['images'])} labelled, {len(others)} unlabelled. "
        f"Classes: {', '.join(class_names(train))}."
        + " Every image has labels, so training is supervised." * (not others)
        + " There is no validation set, so the model will not be scored." * (not val),
        flush=True,
    )
    with holding(out):
        check_out_folder(out, OUTPUTS, resume)
        cfg.data = dict(root=str(out.absolute()), train_images=str(Path(images).absolute()))
        cfg.data.train_annotations = _keep(out, "train.json", train)
        if val:
            cfg.data.val_annotations = _keep(out, "val.json", val)
            cfg.data.val_images = str(Path(val_images).absolute())
        listed = _keep(out, "unlabelled.json", others)
        cfg.plepi = _plepi_block(cfg, listed, sources) if others else None
        metrics = _train(cfg, out)
    score = f"mAP {100 * metrics['coco/bbox_mAP']:.1f}. " if val else ""
    print(f"{score}See {out / 'report.html'}")
    return metrics
