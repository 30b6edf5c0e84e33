_base_ = "drive_paper_pu.py"
pu = dict(generator=dict(pooled=True))
