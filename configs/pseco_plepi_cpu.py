# PseCo with evidence, sized for minutes on two cores.
_base_ = "pseco_cpu.py"

plepi = dict(evidence=dict(type="auto"))
