_base_ = "supervised_coco5p.py"

fold = dict(percent=10)
