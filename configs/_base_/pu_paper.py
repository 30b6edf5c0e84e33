# The pseudo-labels of Yamane et al. 2025.
pu = dict(
    first_stage=0.5,
    rounds=1,
    generator=dict(
        type="PUPseudoLabelGenerator",
        positive=0.8,
        negative=0.1,
        negatives=0.2,
        positives=0,
        prior="paper",
        examples="labelled",
        nnpu=dict(epochs=2000, rate=1e-3, examples=None, anchor=None),
    ),
)
