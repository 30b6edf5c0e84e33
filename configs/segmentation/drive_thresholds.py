_base_ = "drive_pu.py"
pu = dict(generator=dict(select="none"))
