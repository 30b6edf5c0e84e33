# The default recipe: a small U-Net on patches. Channels, classes and axes come from the files.
custom_imports = dict(imports=["plpi_ext.mmseg"])
runner_type = "PURunner"
default_scope = "mmseg"

model = dict(
    type="EncoderDecoder",
    backbone=dict(type="PlainUNet"),
    decode_head=dict(type="PixelClassifier"),
)
precision = "auto"

train_dataloader = dict()
train_cfg = dict(max_iters=1400, val_interval=10**9)
optim_wrapper = dict(
    optimizer=dict(type="MuonAdamW", lr=1e-2, betas=(0.9, 0.99), weight_decay=0.05, foreach=True)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, end=50, by_epoch=False),
    dict(type="PolyLR", power=0.9, by_epoch=False),
]
randomness = dict(seed=0)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=1),
)
log_processor = dict(by_epoch=False, window_size=100)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(dist_cfg=dict(backend="nccl"))
