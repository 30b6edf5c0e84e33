# Cardiac MRI slices, split by patient. The five for test are one of each diagnosis.
_base_ = "unet_pu.py"
data = dict(root="{{$ACDC_ROOT:data/acdc}}", images="images", masks="labels")
fold = dict(labelled="patient0[04]1_*", unlabelled=["patient0?2_*", "patient0[268]1_*"])
