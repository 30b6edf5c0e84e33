# What `plpi detect train` runs on a GPU: ResNet-50, 640-pixel images and a short schedule.
_base_ = "pseco_plepi_cpu.py"

model = dict(
    backbone=dict(depth=50, init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    neck=dict(in_channels=[256, 512, 1024, 2048], out_channels=256),
    rpn_head=dict(in_channels=256, feat_channels=256),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=256, roi_layer=dict(output_size=7)),
        bbox_head=dict(in_channels=256, fc_out_channels=1024, roi_feat_size=7),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=256)),
        rpn_proposal=dict(nms_pre=1000, max_per_img=500),
        rcnn=dict(sampler=dict(num=256)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=500)),
)
plepi = dict(burn_in=None, ramp=None, ema_decay=None)

train_dataloader = _base_.train_dataloader
train_dataloader.update(batch_size=8, num_workers=4)
train_dataloader.dataset.pipeline[2].update(scale=(640, 640))
val_dataloader = _base_.val_dataloader
val_dataloader.dataset.pipeline[1].update(scale=(640, 640))
test_dataloader = val_dataloader

train_cfg = dict(max_iters=6000)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
auto_scale_lr = dict(base_batch_size=8)
