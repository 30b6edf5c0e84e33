_base_ = "chase_supervised.py"
pu = dict(generator=dict(type="PUPseudoLabelGenerator"))
