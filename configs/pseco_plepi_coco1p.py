# PseCo, with its pseudo-labels settled by CLIP and DINOv2, each weighed by measurement.
_base_ = "pseco_coco1p.py"

plepi = dict(evidence=dict(type="auto"))
