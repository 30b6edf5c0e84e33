# mmdet's own FCOS, with PLePI.
_base_ = "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
plepi = dict(unlabelled="data/coco/unlabeled2017", evidence=dict(type="auto"))
