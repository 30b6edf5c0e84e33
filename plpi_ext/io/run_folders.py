"""A run's folder: finding its checkpoints, and keeping other runs out of it."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from plpi_ext.errors import InputError

# A run of ours writes none of these before its first iter_N.pth.
RESULTS = ("epoch_*.pth", "best_*.pth", "model_final.pth", "model_[0-9]*.pth", "report.html")


def saved_checkpoints(folder: str | Path) -> list[Path]:
    """Every `iter_N.pth`, by rising N. Each is whole, since it is written atomically."""
    saved = {
        int(match[1]): path
        for path in Path(folder).glob("iter_*.pth")
        if (match := re.fullmatch(r"iter_(\d+)", path.stem))
    }
    return [saved[step] for step in sorted(saved)]


def latest_checkpoint(folder: str | Path) -> Path | None:
    return next(reversed(saved_checkpoints(folder)), None)


def refuse_other_run(folder: str | Path, resumed: str | Path | None) -> None:
    """Only a run that is `resumed` from the folder's last checkpoint may add to it."""
    latest = latest_checkpoint(folder)
    if latest and not (resumed and latest.resolve() == Path(resumed).resolve()):
        raise InputError(
            f"{folder} already holds a run, up to {latest.name}; "
            "pass a bare --resume to go on with it, or choose another --work-dir"
        )
    if not latest and (taken := [path for name in RESULTS for path in Path(folder).glob(name)]):
        raise InputError(f"{taken[0]} belongs to another run; choose another --work-dir")


def check_out_folder(out: Path, outputs: Sequence[str], resume: bool) -> None:
    """For the commands that make a config themselves. `outputs` are patterns of their files."""
    if not resume and (taken := [path for name in outputs for path in out.glob(name)]):
        raise InputError(
            f"{out} already holds {taken[0].name}; pass --resume to go on with its run, "
            "or choose another --out"
        )


def names_digest(names: Iterable[str]) -> str:
    """Stands for a set of images in a run's identity."""
    return hashlib.sha256(os.fsencode("\n".join(sorted(names)))).hexdigest()[:12]


def check_resumable(
    checkpoint: Mapping[str, Any], source: str | Path, identity: Mapping[str, Any]
) -> None:
    """`identity` is what a resumed run must share with its checkpoint."""
    if "optimizer" not in checkpoint:
        raise InputError(f"cannot resume from {source}: it holds weights alone")
    for name, now in identity.items():
        then = checkpoint["meta"].get("run", {}).get(name, now)
        if then != now:
            raise InputError(
                f"cannot resume from {source}: its {name} is {then}, and this run's is {now}."
                " To start a new run from its weights, set load_from (in Detectron2, "
                "MODEL.WEIGHTS) and leave out --resume"
            )


def refuse_unfinished(run: str | Path, checkpoint: Mapping[str, Any]) -> None:
    """Refuse the folder of an unfinished run, whose last `checkpoint` would pass for its result."""
    info = checkpoint.get("message_hub", {}).get("runtime_info", checkpoint["meta"])
    done, planned = info.get("iter", 0) + 1, info.get("max_iters", 0)
    if Path(run).is_dir() and done < planned:
        raise InputError(
            f"{run} stopped at step {done} of {planned}; finish it with --resume, "
            f"or give {latest_checkpoint(run)} in its place"
        )


def checkpoint_of(run: str | Path) -> Path:
    """`run` if it is a file, or else the last checkpoint in it."""
    path = Path(run) if Path(run).is_file() else latest_checkpoint(run)
    if path is None:
        raise InputError(f"{run} holds no checkpoint; is it the folder of a training run?")
    return path


def config_and_checkpoint(run: str | Path, config: str | None = None) -> tuple[str | Path, Path]:
    """The given or the saved config, and the weights, of a finished run or of one checkpoint."""
    from plpi_ext.io.checkpoints import read_checkpoint  # `plpi --help` does not wait for torch

    checkpoint = checkpoint_of(run)
    refuse_unfinished(run, read_checkpoint(checkpoint))
    saved = [path for kind in ("py", "yaml") for path in checkpoint.parent.glob(f"[!.]*.{kind}")]
    if not config and len(saved) != 1:
        raise InputError(f"{checkpoint.parent} holds {len(saved)} configs; name one with --config")
    return config or saved[0], checkpoint


def export_paths(out: str | None, pseudo_labels: str | None, config: str) -> list[Path]:
    """Where an export's `config` and weights go, if there is an `out`. Nothing is overwritten."""
    if not (out or pseudo_labels):
        raise InputError("give --out for the model, --pseudo-labels for those, or both")
    if out and Path(out).is_file():
        raise InputError(f"{out} is a file, and an export needs a folder")
    paths = [Path(out, config), Path(out, "model.pth")] if out else []
    for path in (*paths, *map(Path, filter(None, [pseudo_labels]))):
        if path.exists():
            raise InputError(f"{path} exists already; delete it, or choose another place")
    return paths
