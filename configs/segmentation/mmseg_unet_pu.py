# A stock mmseg config gains PU pseudo-labels, and keeps its own data, pipelines and schedule.
_base_ = "mmseg::unet/unet-s5-d16_fcn_4xb4-40k_drive-64x64.py"
custom_imports = dict(imports=["plpi_ext.mmseg"])
runner_type = "PURunner"
pu = dict(unlabelled="data/DRIVE/images/unlabelled")
