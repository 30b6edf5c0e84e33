# In situ sequencing from the first labels alone: the first row of the PLePI paper's ablation.
custom_imports = dict(imports=["plpi_ext.iss.training"])
runner_type = "SequencingRunner"
default_scope = "mmdet"

# As the flags of `plpi iss decode`. With `calls` the first labels are HQ, and otherwise LQ.
sequencing = dict(images=None, channels=None, codebook=None, calls=None)

model = dict(
    type="SpotTeacherStudent",
    detector=dict(
        type="SpotFasterRCNN",
        backbone=dict(type="SpotBackbone", width=16, depth=3),
        rpn_head=dict(type="SpotRPNHead"),
        roi_head=dict(type="SpotRoIHead", radius=3, width=64, rotate=True, context=True),
    ),
    overlay=0.75,
)
custom_hooks = [
    dict(type="PLePITeacherHook", burn_in=300, ramp=100, ema_decay=0.98, picture_interval=0)
]

train_dataloader = dict(tile=96)
train_cfg = dict(type="ResumableTrainLoop", max_iters=2000)
optim_wrapper = dict(
    type="GuardedOptimWrapper",
    optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.01, foreach=True),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min_ratio=0.05, by_epoch=False)]
randomness = dict(seed=0)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=1),
    sampler_seed=None,
)
log_processor = dict(by_epoch=False, window_size=50)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(dist_cfg=dict(backend="nccl"))
