_base_ = "drive_supervised.py"
fold = dict(all_labelled=True)
