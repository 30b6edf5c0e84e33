# PseCo, sized for minutes on two cores.
_base_ = ["supervised_cpu.py", "_base_/pseco.py"]

plepi = _base_.plepi
plepi.update(source_ratio=(1, 1), random_mix=False, burn_in=500, ramp=100, ema_decay=0.99)
plepi.method.unlabelled_weight = 1.0
# A small teacher's boxes are loose, and grow looser when the student regresses on them.
plepi.method.regress_pseudo_boxes = False
# The box around a turned or sheared box is too large, and a small detector learns that.
plepi.strong_view[0].transforms[1].max_degrees = 0

train_dataloader = dict(batch_size=4)
auto_scale_lr = dict(base_batch_size=4)
