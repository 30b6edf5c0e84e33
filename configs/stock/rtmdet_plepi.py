# mmdet's own RTMDet, with PLePI.
_base_ = "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
plepi = dict(unlabelled="data/coco/unlabeled2017", evidence=dict(type="auto"))
