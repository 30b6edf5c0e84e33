# What `plpi segment train` runs. To run it yourself, set the three folders.
_base_ = "../_base_/segmentation.py"
data = dict(images=None, masks=None)
pu = dict(unlabelled=None, generator=dict(type="PUPseudoLabelGenerator"))
