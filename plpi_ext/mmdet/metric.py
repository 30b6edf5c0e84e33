"""pycocotools' mAP, with classes matched by name."""

from collections.abc import Sequence
from typing import Any

from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS

from plpi_ext.io.coco import category_ids, read_coco

SCORES = ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l")


@METRICS.register_module()
class CocoBoxMetric(CocoMetric):
    """Scores the images that were evaluated, so a shortened validation set is scored rightly."""

    def __init__(self, ann_file: str, **kwargs: Any) -> None:
        super().__init__(**{"metric": "bbox", **kwargs})
        self.path = ann_file
        self._coco_api = COCO()
        self._coco_api.dataset = {"info": {}, **read_coco(ann_file)}
        self._coco_api.createIndex()

    def compute_metrics(self, results: Sequence[Any]) -> dict[str, float]:
        classes = self.dataset_meta["classes"]
        self.cat_ids = category_ids(self._coco_api.dataset, classes, self.path)
        self.img_ids = [prediction["img_id"] for _, prediction in results]
        if not any(len(prediction["bboxes"]) for _, prediction in results):
            # pycocotools fails on no detections
            return {f"{kind}_{score}": 0.0 for kind in self.metrics for score in SCORES}
        scores: dict[str, float] = super().compute_metrics(results)
        return scores
