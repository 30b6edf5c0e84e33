"""The PU step beside the paper's 2,000 Adam epochs: seconds, and how right its choices are."""

import io
import time
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.runs import print_table, saved_result
from benchmarks.segmentation.runs import FOLDER, vessel_fold
from plpi_ext.engine.config_files import load_config
from plpi_ext.mmseg import PUPseudoLabelGenerator, PURunner
from plpi_ext.mmseg.cases import split_from_files
from plpi_ext.segment.prediction import load_model

SHARE = 0.2  # of the ambiguous pixels, from each end, so that the methods are compared alike


def measure(name: str) -> dict[str, list[list[float]]]:
    """For each method and unlabelled image: seconds, and negatives' and positives' precision."""
    fold = vessel_fold(name, 1)
    fold.result("supervised")
    cfg, model = load_config(fold.config, fold.options), load_model(fold.first_checkpoint)
    truths = {case.image: case for case in split_from_files(**cfg.data).labelled}
    paper = dict(load_config(f"{name}_paper_pu").pu.generator)
    del paper["type"]
    methods: dict[str, Any] = {
        "paper": paper,
        "default": {},
        "confidence": dict(select="confidence"),
    }
    with TemporaryDirectory() as cfg.work_dir, redirect_stdout(io.StringIO()):
        batches = PURunner.from_cfg(cfg).batches
    generators = {key: PUPseudoLabelGenerator(model, batches, **s) for key, s in methods.items()}
    labelled = generators["paper"].labelled_examples()
    found: dict[str, list[list[float]]] = {method: [] for method in methods}
    for case, _, proposal in generators["default"].proposals(batches.split.unlabelled):
        truth = batches.labelled_view(truths[case.image])[1].flatten()[proposal.ambiguous.places]
        for method, generator in generators.items():
            given = replace(proposal, examples=labelled) if method == "paper" else proposal
            areas = generator.areas
            began = time.perf_counter()
            rules = generator.labeller.learn(given, model.classifier(), areas)
            generator.labeller.settle(proposal, rules)
            seconds = time.perf_counter() - began
            ranked = truth[rules[1].scores(proposal.ambiguous).argsort()].float()
            count = int(SHARE * len(ranked))
            right = torch.stack([1 - ranked[:count].mean(), ranked[-count:].mean()])
            found[method].append([seconds, *right.tolist()])
    return found


def main() -> None:
    rows = []
    for name in ("drive", "chase"):
        found = saved_result(FOLDER / f"pu_step_{name}.json", partial(measure, name))
        for method, images in found.items():
            columns = zip(*images, strict=True)
            rows.append((name, method, *(f"{mean(column):.3f}" for column in columns)))
    print_table(("Data", "Method", "Seconds an image", "Negatives right", "Positives right"), rows)


if __name__ == "__main__":
    main()
