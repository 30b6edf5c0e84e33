_base_ = "pseco_plepi_coco1p.py"

fold = dict(percent=5)
train_cfg = dict(max_iters=180000)
param_scheduler = _base_.param_scheduler
param_scheduler[1]["milestones"] = [120000]
