"""Predicting files with a finished run."""

from collections.abc import Sequence
from pathlib import Path

import torch
from mmengine.config import ConfigDict
from mmengine.device import get_device
from mmengine.registry import init_default_scope
from tqdm import tqdm

from plpi_ext.core.centre_lines import trace
from plpi_ext.core.precision import compute_dtype
from plpi_ext.errors import InputError
from plpi_ext.io.atomic import remove_partial_files
from plpi_ext.io.centre_lines import write_swc
from plpi_ext.io.checkpoints import load_weights, read_checkpoint
from plpi_ext.io.rasters import result_suffix, write_raster
from plpi_ext.io.run_folders import checkpoint_of, refuse_unfinished
from plpi_ext.mmseg.cases import Case, Places, cases_in
from plpi_ext.mmseg.teacher_student import PatchTeacherStudent


def load_model(run: str | Path) -> PatchTeacherStudent:
    """From a run's last checkpoint, or from a checkpoint file."""
    path = checkpoint_of(run)
    checkpoint = read_checkpoint(path)
    settings = dict(checkpoint["meta"].get("model", {}))
    if settings.pop("type", None) != "PatchTeacherStudent":
        raise InputError(f"{path} is not from plpi segment train or a config with a data block")
    refuse_unfinished(run, checkpoint)
    init_default_scope("mmseg")
    model = PatchTeacherStudent(**ConfigDict(settings))
    load_weights(model.teacher, checkpoint["state_dict"], path)
    model.use_precision(compute_dtype("auto", torch.device(get_device())))
    model.to(get_device())
    return model


def _write_prediction(model: PatchTeacherStudent, case: Case, path: Path) -> None:
    view = model.task.view(case.image)
    labels, source, spacing = model.predict(view).numpy(), case.image, view.spacing
    del view  # a large volume's memory, before tracing needs it
    if model.task.classes:
        values, palette = model.task.classes.drawn(labels)
        write_raster(path, values, source, spacing, palette)
    else:
        write_swc(path.with_name(f"{Path(case.name).name}.swc"), trace(labels))
        write_raster(path, labels, source, spacing)


def _check_outputs(cases: Sequence[Case], paths: Sequence[Path], out: Path, resume: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and the predictions need a folder")
    for case, path in zip(cases, paths, strict=True):
        if path.resolve() == case.image.resolve():
            raise InputError(f"{path} is an input image; choose another --out")
        if not resume and (path.exists() or (out / f"{case.name}.swc").exists()):
            raise InputError(
                f"{out} already holds a result for {case.name}; choose another --out, "
                "or pass --resume to keep it"
            )


def predict_files(run: str | Path, images: Places, out: str | Path, resume: bool = False) -> None:
    """What `plpi segment predict` does. An unreadable image is reported after the others."""
    cases, model, out = cases_in(images), load_model(run), Path(out)
    paths = [out / (case.name + result_suffix(case.image, model.task.dims)) for case in cases]
    _check_outputs(cases, paths, out, resume)
    if resume:
        remove_partial_files(out)
    faults = []
    for case, path in zip(tqdm(cases, "Predicting", unit="image"), paths, strict=True):
        try:
            if not path.exists():
                _write_prediction(model, case, path)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(f"{len(faults)} of {len(cases)} images failed: {'; '.join(faults)}")
    print(f"{out} holds a prediction for each of the {len(cases)} images")
