_base_ = "chase_pu.py"
pu = dict(generator=dict(pooled=True))
