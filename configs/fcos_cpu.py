# FCOS with a teacher, sized for minutes on two cores.
_base_ = "supervised_cpu.py"

model = dict(
    _delete_=True,
    type="FCOS",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=_base_.model.backbone,
    neck=_base_.model.neck,
    bbox_head=dict(
        type="FCOSHead",
        num_classes=80,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        strides=[8, 16, 32, 64, 128],
        regress_ranges=((-1, 32), (32, 64), (64, 128), (128, 256), (256, 1e8)),
        norm_cfg=dict(type="GN", num_groups=8),
        norm_on_bbox=True,
        center_sampling=True,
        centerness_on_reg=True,
        loss_bbox=dict(type="GIoULoss"),
    ),
    test_cfg=dict(
        nms_pre=100, score_thr=0.02, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100
    ),
)
plepi = dict()
train_dataloader = dict(batch_size=4)
auto_scale_lr = dict(base_batch_size=4)
