# PseCo's detector: mmdet's Faster R-CNN on P3-P7, with a sigmoid box classifier.
_base_ = "mmdet::_base_/models/faster-rcnn_r50_fpn.py"

model = dict(
    backbone=dict(
        norm_cfg=dict(requires_grad=False),
        init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
    neck=dict(start_level=1, add_extra_convs="on_input"),
    rpn_head=dict(anchor_generator=dict(scales=[4], strides=[8, 16, 32, 64, 128])),
    roi_head=dict(
        bbox_roi_extractor=dict(featmap_strides=[8, 16, 32, 64]),
        # type="Shared2FCBBoxHead" gives the softmax variant.
        bbox_head=dict(type="FocalBBoxHead", loss_cls=dict(_delete_=True)),
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(add_gt_as_proposals=False))),
)
