_base_ = "drive_supervised.py"
pu = dict(generator=dict(type="PUPseudoLabelGenerator"))
