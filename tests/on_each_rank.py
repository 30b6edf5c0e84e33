"""Run by torchrun: each command of a JSON file. The second rank's teacher finds nothing."""

import json
import sys
from pathlib import Path

import torch

from plpi_ext.cli.main import main
from plpi_ext.core.ranks import rank
from plpi_ext.mmdet.spot_teacher_student import SpotTeacherStudent
from plpi_ext.teaching.box_teacher import BoxTeacher
from plpi_ext.teaching.driver import TeacherDriver
from plpi_ext.teaching.material import Detections

label_boxes, label_spots, after_step = (
    BoxTeacher.label,
    SpotTeacherStudent.label,
    TeacherDriver.after_step,
)
seen = {}


def emptied(found):
    return Detections(found.key, found.image, found.boxes[:0], found.scores[:0], found.labels[:0])


def watched(driver, skipped):
    seen["model"] = driver.model
    seen["boxes"] += sum(int(part.pseudo.accepted.sum()) for part in driver.model.last_labelled)
    return after_step(driver, skipped)


BoxTeacher.label = lambda self, found, truths: label_boxes(
    self, list(map(emptied, found)) if rank() else found, truths
)
SpotTeacherStudent.label = lambda *given: None if rank() else label_spots(*given)
TeacherDriver.after_step = watched

plan = Path(sys.argv[1])
sys.path.append(sys.argv[2])
__import__("colour_evidence")
for name, command in json.loads(plan.read_text()).items():
    seen.update(boxes=0)
    main(command)
    labelling = getattr(seen["model"], "labelling", None)
    fit = labelling and repr((labelling.classes, labelling.fit))
    state = dict(teacher=seen["model"].teacher.state_dict(), boxes=seen["boxes"], fit=fit)
    torch.save(state, plan.with_name(f"{name}_{rank()}.pth"))
