_base_ = "chase_paper_supervised.py"
fold = dict(all_labelled=True)
