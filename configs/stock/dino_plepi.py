# mmdet's own DINO, with PLePI.
_base_ = "mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
plepi = dict(unlabelled="data/coco/unlabeled2017", evidence=dict(type="auto"))
