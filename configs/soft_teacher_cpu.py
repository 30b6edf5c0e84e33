# mmdet's SoftTeacher, sized for minutes on two cores.
_base_ = "supervised_cpu.py"

model = dict(roi_head=dict(bbox_head=dict(type="Shared2FCBBoxHead")))
# Its weight of 4 is for four unlabelled images to a labelled one. Here they are equally many.
plepi = dict(method=dict(type="SoftTeacher", semi_train_cfg=dict(unsup_weight=1.0)))
train_dataloader = dict(batch_size=4)
auto_scale_lr = dict(base_batch_size=4)
