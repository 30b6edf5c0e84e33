# mmdet's own Faster R-CNN, with PLePI.
_base_ = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
plepi = dict(unlabelled="data/coco/unlabeled2017", evidence=dict(type="auto"))
