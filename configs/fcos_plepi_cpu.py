# FCOS with a teacher and evidence, sized for minutes on two cores.
_base_ = "fcos_cpu.py"

plepi = dict(evidence=dict(type="auto"))
