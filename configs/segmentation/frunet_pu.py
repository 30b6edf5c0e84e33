# FR-UNet, at the paper's width. It reads volumes too.
_base_ = "unet_pu.py"
model = dict(backbone=dict(type="FRUNet", width=32))
