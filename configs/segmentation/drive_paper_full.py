_base_ = "drive_paper_supervised.py"
fold = dict(all_labelled=True)
