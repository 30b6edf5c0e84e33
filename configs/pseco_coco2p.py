_base_ = "pseco_coco1p.py"

fold = dict(percent=2)
