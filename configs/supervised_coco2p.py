_base_ = "supervised_coco1p.py"

fold = dict(percent=2)
