_base_ = "chase_supervised.py"
fold = dict(all_labelled=True)
