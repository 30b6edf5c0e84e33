# SoftTeacher with evidence, sized for minutes on two cores.
_base_ = "soft_teacher_cpu.py"

plepi = dict(evidence=dict(type="auto"))
