_base_ = ["../_base_/segmentation_paper.py", "../_base_/chase.py"]
