# The baseline, sized for minutes on two cores: ResNet-18, a narrow FPN, 256-pixel images.
_base_ = "supervised_coco1p.py"

model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.a1_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
    rpn_head=dict(in_channels=64, feat_channels=64),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64, roi_layer=dict(output_size=5, sampling_ratio=2)),
        bbox_head=dict(
            in_channels=64, fc_out_channels=256, roi_feat_size=5, reg_class_agnostic=True
        ),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=128)),
        rpn_proposal=dict(nms_pre=100, max_per_img=100),
        rcnn=dict(sampler=dict(num=64)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=100, max_per_img=100)),
)

train_dataloader = _base_.train_dataloader
train_dataloader.update(batch_size=2, num_workers=0)
train_dataloader.dataset.pipeline[2].update(scale=(256, 256), ratio_range=(0.7, 1.25))
val_dataloader = _base_.val_dataloader
val_dataloader.update(num_workers=0)
val_dataloader.dataset.pipeline[1].update(scale=(256, 256))
test_dataloader = val_dataloader

train_cfg = dict(max_iters=2000, val_interval=1000)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
auto_scale_lr = dict(base_batch_size=2)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.1, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(interval=500))
