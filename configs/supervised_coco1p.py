# The baseline: the labelled 1% of COCO alone. Every other config builds on this one.
_base_ = "_base_/faster_rcnn_r50.py"

custom_imports = dict(imports=["plpi_ext.mmdet"])
runner_type = "PLePIRunner"
default_scope = "mmdet"
precision = "auto"
randomness = dict(seed=0)

data = dict(
    root="{{$COCO_ROOT:data/coco}}",
    train_annotations="annotations/instances_train2017.json",
    train_images="train2017",
    val_annotations="annotations/instances_val2017.json",
    val_images="val2017",
)
fold = dict(percent=1, seed=1)  # the five folds are seeds 1 to 5

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="MixedBatchSampler"),
    dataset=dict(
        type="CocoBoxDataset",
        filter_cfg=dict(filter_empty_gt=True, min_size=32),
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(type="RandomResize", scale=[(1333, 400), (1333, 1200)], keep_ratio=True),
            dict(type="RandomFlip", prob=0.5),
            dict(type="RandomColourOperation"),
            dict(type="PackDetInputs"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="CocoBoxDataset",
        test_mode=True,
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(1333, 800), keep_ratio=True),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="CocoBoxMetric")
test_evaluator = val_evaluator

train_cfg = dict(type="ResumableTrainLoop", max_iters=90000, val_interval=5000)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=1e-4))
auto_scale_lr = dict(enable=True, base_batch_size=8)  # the rate above is for 8 GPUs
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=500),
    dict(type="MultiStepLR", milestones=[60000], gamma=0.1, by_epoch=False),
]

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(
        type="CheckpointHook",
        by_epoch=False,
        interval=1000,
        max_keep_ckpts=2,
        save_best="coco/bbox_mAP",
    ),
)
log_processor = dict(by_epoch=False, window_size=50)
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
