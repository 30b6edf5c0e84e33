_base_ = "pseco_plepi_coco1p.py"

fold = dict(percent=2)
