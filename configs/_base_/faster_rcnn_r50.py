# PseCo's detector: mmdet's Faster R-CNN on P3-P7, with a sigmoid box classifier.
_base_ = "mmdet::_base_/models/faster-rcnn_r50_fpn.py"

model = _base_.model
model.backbone.norm_cfg.requires_grad = False
model.backbone.init_cfg.checkpoint = "hf://timm/resnet50.tv_in1k"
model.neck.update(start_level=1, add_extra_convs="on_input")
model.rpn_head.anchor_generator.update(scales=[4], strides=[8, 16, 32, 64, 128])
model.roi_head.bbox_roi_extractor.featmap_strides = [8, 16, 32, 64]
model.train_cfg.rcnn.sampler.add_gt_as_proposals = False

# Each head brings its own loss, so type="Shared2FCBBoxHead" alone gives the softmax variant.
model.roi_head.bbox_head.type = "FocalBBoxHead"
model.roi_head.bbox_head.pop("loss_cls")
