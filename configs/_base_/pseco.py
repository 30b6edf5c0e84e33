# Makes a supervised config semi-supervised. docs/configs.md lists every key.
plepi = dict(
    method=dict(
        type="PseCo",
        unlabelled_weight=2.0,
        guided_assignment=True,
        consistency_voting=True,
        half_scale_view=True,
    ),
    labeller=dict(confident=0.5),
    strong_view=[
        dict(
            type="RandomOrder",
            transforms=[dict(type="RandomColourOperation"), dict(type="RandomGeometricOperation")],
        ),
        dict(type="RandomErasing", n_patches=(1, 4), ratio=(0, 0.2), img_border_value=125),
    ],
    source_ratio=(1, 4),
    random_mix=True,
    burn_in=5000,
    ramp=2000,
    ema_decay=0.999,
)
