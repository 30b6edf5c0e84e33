_base_ = "pseco_plepi_coco5p.py"

fold = dict(percent=10)
