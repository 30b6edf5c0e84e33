# PseCo with CLIP evidence, sized for minutes on two cores.
_base_ = "pseco_cpu.py"

plepi = dict(
    evidence=dict(type="CLIPEvidence"),
    # A small teacher's mediocre boxes are loose, and grow looser when they are regressed on.
    method=dict(regress_pseudo_boxes=False),
)
