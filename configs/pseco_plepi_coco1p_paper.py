# The PLePI paper's rule: every mediocre box takes the class that best fits a sentence on the scene.
_base_ = "pseco_coco1p.py"

plepi = dict(
    evidence=dict(type="CLIPEvidence", mode="scene", weight=1.0),
    labeller=dict(
        mediocre=0.3, top_n=5, accept=0, review_confident=False, max_nesting=1, max_mediocre=100
    ),
)
