# mmdet's own SoftTeacher, with PLePI.
_base_ = "mmdet::soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
plepi = dict(evidence=dict(type="auto"))
