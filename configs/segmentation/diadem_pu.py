# Stacks of axons with centre lines: one labelled, three unlabelled and four for test.
_base_ = "unet_pu.py"
data = dict(root="{{$DIADEM_ROOT:data/diadem}}", images="*.tif", masks="*.swc")
fold = dict(labelled="OP_1", unlabelled="OP_[234]")
