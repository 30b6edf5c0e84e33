# PseCo, with its pseudo-labels settled by CLIP on each box's crop.
_base_ = "pseco_coco1p.py"

plepi = dict(evidence=dict(type="CLIPEvidence"))
