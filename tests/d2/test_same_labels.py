"""Given the same boxes and scores, both adapters teach the same pseudo-labels."""

import pytest
import torch
from helpers import boxes
from mmengine.registry import init_default_scope

from plpi_ext.core.boxes import project
from plpi_ext.d2 import PLePITrainer, jobs
from plpi_ext.engine.config_files import load_config
from plpi_ext.mmdet import PLePIRunner
from plpi_ext.mmdet.teacher_output import TeacherOutput
from plpi_ext.mmdet.teacher_student import view_transform

CELLS = boxes(*([x + 9, y + 9, x + 120, y + 120] for x in (0, 128) for y in (0, 128)))
SCORES = torch.tensor([0.9, 0.6, 0.3, 0.05])[:, None] * torch.eye(5)[:4] + 0.01


@pytest.mark.parametrize("rule", [dict(accept=0.2), dict(precision=0.3)])
def test_both_adapters_make_the_same_pseudo_labels(
    tiny, tiny_d2, tmp_path, monkeypatch, colour_evidence, rule
):
    def in_mmdet(teacher, features, samples, *_):
        seen = (project(CELLS, view_transform(s), s.img_shape) for s in samples)
        return [TeacherOutput(b, SCORES, b, b, SCORES, SCORES.argmax(1)) for b in seen]

    def in_d2(teacher, views, *_):
        seen = (project(CELLS, view["to_view"], view["image"].shape[1:]) for view in views)
        return [(where, SCORES, SCORES.argmax(1)) for where in seen]

    monkeypatch.setattr("plpi_ext.mmdet.teacher_student.run_teacher", in_mmdet)
    monkeypatch.setattr("plpi_ext.d2.teacher_student.run_teacher", in_d2)
    block = dict(
        labeller=dict(rule, confident=0.5, mediocre=0.01), evidence=dict(type=colour_evidence)
    )
    cfg = load_config("pseco_cpu", [*tiny, f"work_dir={tmp_path}"])
    cfg.plepi.update(block)
    init_default_scope("mmdet")
    runner = PLePIRunner.from_cfg(cfg)
    runner.prepare_labelling(tmp_path)
    options = [f"PLEPI.{n.upper()}.{k.upper()}={v}" for n in block for k, v in block[n].items()]
    trainer = PLePITrainer(
        jobs.configure("d2_faster_rcnn_cpu", str(tmp_path), tiny_d2 + options, "none")
    )
    trainer.prepare_labelling()

    made = []
    for model in (runner.bare_model, trainer.pair):
        material = model.labelling.material
        made.append(model.label(list(map(material.detect, material.unlabelled)), [None] * 9))
    accepted = torch.cat([pseudo.accepted for pseudo in made[0]])
    assert accepted.any() and not accepted.all()
    for one, other in zip(*made, strict=True):
        torch.testing.assert_close(vars(one), vars(other), atol=1e-3, rtol=1e-4)
