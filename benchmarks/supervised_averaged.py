# The baseline with its weights averaged like a teacher's, so that averaging is not PseCo's gain.
_base_ = "../configs/supervised_cpu.py"

custom_hooks = [dict(type="EMAHook", momentum=0.01)]
