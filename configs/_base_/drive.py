# DRIVE, from its original files. The recipe was tuned on images 21 to 28, so no fold holds them.
data = dict(
    root="{{$DRIVE_ROOT:data/DRIVE}}",
    images=["training/images", "test/images"],
    masks=["training/1st_manual", "test/1st_manual"],
)
fold = dict(labelled=2, unlabelled=4, seed=1, leave_out="2[1-8]_*")
