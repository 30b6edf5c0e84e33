"""Scores that leave the background out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from plpi_ext.core.centre_lines import compare, trace
from plpi_ext.core.dice import foreground_dice, overlaps
from plpi_ext.io.centre_lines import read_centre_lines

Sample = Mapping[str, Any]


@METRICS.register_module()
class ForegroundDice(BaseMetric):
    """Dice over all scored pixels, for each class but the first, and the mean of those."""

    default_prefix = ""

    def process(self, data_batch: Any, data_samples: Sequence[Sample]) -> None:
        for sample in data_samples:
            found, truth = (sample[key]["data"].cpu() for key in ("pred_sem_seg", "gt_sem_seg"))
            self.results.append(
                overlaps(found.byte(), truth.byte(), len(self.dataset_meta["classes"]))
            )

    def compute_metrics(self, results: list[torch.Tensor]) -> dict[str, float]:
        counts, names = torch.stack(results).sum(0).double(), self.dataset_meta["classes"]
        each = {
            f"dice/{name}": float(shared / total)
            for name, shared, total in zip(names[1:], *counts[:, 1:], strict=True)
            if total and len(names) > 2
        }
        return dict(dice=foreground_dice(counts), **each)


@METRICS.register_module()
class TraceCoverage(BaseMetric):
    """Coverage and precision of the traced heatmap, averaged over the images."""

    default_prefix = ""

    def process(self, data_batch: Any, data_samples: Sequence[Sample]) -> None:
        for sample in data_samples:
            heat = sample["pred_sem_seg"]["data"].numpy()
            annotated = read_centre_lines(sample["case"].mask, heat.shape)
            self.results.append(compare(trace(heat), annotated))

    def compute_metrics(self, results: list[dict[str, float]]) -> dict[str, float]:
        return {key: float(np.mean([scores[key] for scores in results])) for key in results[0]}
