# The paper's rule, as in pseco_plepi_coco1p_paper, on the detector for two cores.
_base_ = "../configs/pseco_cpu.py"

plepi = dict(
    evidence=dict(type="CLIPEvidence", mode="scene", weight=1.0),
    labeller=dict(
        mediocre=0.3, top_n=5, accept=0, review_confident=False, max_nesting=1, max_mediocre=100
    ),
)
