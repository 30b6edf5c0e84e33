_base_ = "chase_paper_pu.py"
pu = dict(generator=dict(select="none"))
