_base_ = ["../_base_/segmentation_paper.py", "../_base_/drive.py"]
