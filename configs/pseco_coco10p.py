_base_ = "pseco_coco5p.py"

fold = dict(percent=10)
