# The settings of Yamane et al. 2025: cross-entropy, Adam, and crops, turns and flips alone.
# The paper gives no width, rate, patch or batch size.
_base_ = "segmentation.py"
task = dict(thickness=None)
patches = dict(on_foreground=0, zoom=0, look=0)
windows = dict(mirrors=1)
fitting = dict(dice_weight=0, foreground_bias=0, prediction_bias=0)
train_cfg = dict(max_iters=4000)  # 2,000 before the pseudo-labels, and 2,000 with them
optim_wrapper = dict(optimizer=dict(_delete_=True, type="Adam", lr=1e-3))
param_scheduler = None
custom_hooks = [dict(type="PLePITeacherHook", burn_in=0, ramp=0, ema_decay=0)]
