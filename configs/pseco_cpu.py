# PseCo, sized for minutes on two cores.
_base_ = ["supervised_cpu.py", "_base_/pseco.py"]

plepi = dict(
    method=dict(unlabelled_weight=1.0),
    source_ratio=(1, 1),
    random_mix=False,
    burn_in=500,
    ramp=100,
    ema_decay=0.99,
)
train_dataloader = dict(batch_size=4)
auto_scale_lr = dict(base_batch_size=4)
