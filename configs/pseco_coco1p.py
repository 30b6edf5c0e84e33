# PseCo with 1% of COCO's labels.
_base_ = ["supervised_coco1p.py", "_base_/pseco.py"]

train_dataloader = dict(batch_size=5)
auto_scale_lr = dict(base_batch_size=40)
