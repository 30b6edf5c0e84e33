"""A made-up teacher that confuses classes, places loosely, and is sure of some background."""

import numpy as np
import pytest
import torch
from helpers import boxes
from PIL import Image

from plpi_ext.core.boxes import iou
from plpi_ext.core.lessons import blank_ignored, in_view
from plpi_ext.core.selection import CalibratedLabeller
from plpi_ext.core.statistics import count_correct
from plpi_ext.evidence import Evidence, Example
from plpi_ext.teaching.calibrated import CalibratedLabelling
from plpi_ext.teaching.labelling import Labelling
from plpi_ext.teaching.material import Detections, Material, covering_classes
from plpi_ext.teaching.rules import USUAL_RULES, build_labelling

OBJECTS, CLUTTER = (
    boxes([10, 10, 40, 40], [55, 55, 95, 95]),
    boxes([60, 5, 90, 35], [5, 60, 35, 90]),
)


class Oracle(Evidence):
    costly, calls = False, 0

    def __init__(self, labels):
        self.labels = labels

    def prepare(self, class_names, device):
        self.identity = torch.eye(len(class_names) + 1)

    def log_likelihoods(self, queries):
        self.calls += 1
        rows = []
        for query in queries:
            overlap, nearest = iou(query.boxes, OBJECTS).max(dim=1)
            said = self.identity[torch.where(overlap > 0.5, self.labels[query.key][nearest], -1)]
            rows.append(4 * said + torch.randn_like(said) / 2)
        return rows

    def better_boxes(self, queries):
        matches = [iou(query.boxes, OBJECTS).max(dim=1) for query in queries]
        pairs = zip(queries, matches, strict=True)
        return [torch.where(m.values[:, None] > 0.3, OBJECTS[m.indices], q.boxes) for q, m in pairs]


class Noise(Oracle):
    better_boxes = Evidence.better_boxes

    def log_likelihoods(self, queries):
        return [torch.randn_like(rows) for rows in super().log_likelihoods(queries)]


def taught(tmp_path, kinds, classes=3, floor=0.0):
    labels, found = {}, {}
    for number in range(60):
        key = str(tmp_path / f"{number}.png")
        Image.fromarray(np.zeros((100, 100), np.uint8)).save(key)
        labels[key] = torch.randint(min(classes, 3), (2,))
        said = torch.cat([labels[key], labels[key]])
        said[0] = (said[0] + (number % 3 == 0)) % classes
        sureness = torch.rand(4, 1) * 0.6 + torch.tensor([[0.3], [0.3], [0.05], [0.05]])
        scores = (sureness * torch.eye(classes)[said]).clamp_min(floor)
        where = torch.cat([OBJECTS, CLUTTER]) + 2 * torch.randn(4, 4)
        found[key] = Detections(key, torch.zeros(3, 100, 100).byte(), where, scores, said)
    known, new = list(labels)[:15], list(labels)[15:]
    examples = [Example(key, OBJECTS, labels[key]) for key in known]
    material = Material(list(map(str, range(classes))), examples, new, found.get)
    labelling, log = CalibratedLabelling(CalibratedLabeller(), [k(labels) for k in kinds]), []
    labelling.prepare(material, torch.device("cpu"), log.append)
    labelling.follow_teacher()
    for source in labelling.sources:
        source.calls = 0
    kept = [part[part.accepted] for part in labelling.label([found[key] for key in new])]
    truths = [(OBJECTS, labels[key]) for key in new]
    right = sum(count_correct(p.boxes, p.labels, t) for p, t in zip(kept, truths, strict=True))
    return labelling, log, kept, right


@pytest.mark.parametrize("classes", [1, 3])
def test_good_evidence_corrects_rejects_and_moves_while_noise_is_never_asked(tmp_path, classes):
    labelling, (said,), kept, right = taught(tmp_path, [Noise, Oracle], classes)
    assert right >= 80 and sum(len(part.boxes) for part in kept) <= right + 3
    assert any((part.relabelled & part.confident).any() for part in kept) == (classes > 1)
    assert all(part.placed for part in kept)
    assert torch.cat([iou(part.boxes, OBJECTS).amax(dim=1) for part in kept]).median() > 0.99
    assert "Noise does not help" in said and "Oracle has weight on" in said
    assert [source.calls for source in labelling.sources] == [0, 1]


def test_many_low_sigmoid_scores_do_not_drown_the_teacher(tmp_path):
    _, _, kept, right = taught(tmp_path, [Noise], classes=80, floor=0.015)
    assert right >= 15 and right >= 0.6 * sum(len(part.boxes) for part in kept)
    assert not any(part.placed or part.relabelled.any() for part in kept)


def test_fits_follow_the_teacher_ever_more_rarely(tmp_path, monkeypatch):
    labelling, steps = taught(tmp_path, [Oracle])[0], []
    monkeypatch.setattr(
        labelling, "_refit", lambda: steps.append(labelling._steps) or labelling.fit
    )
    for _ in range(6000):
        labelling.follow_teacher()
    assert steps == [100, 200, 400, 800, 1600, 3200, 5200]


def test_an_unsure_box_is_neither_taught_nor_background():
    labeller, where = CalibratedLabeller(), torch.cat([OBJECTS, CLUTTER])
    proposed = labeller.propose(where, torch.full((4, 1), 0.9), torch.zeros(4).long())
    odds = torch.tensor([3.0, -1.0, -4.0, -4.0])
    listed = labeller.shortlist(proposed.boxes, odds)
    classified = labeller.classify(proposed[listed], odds[listed], torch.zeros(2, 1))
    pseudo, image = labeller.select(classified, torch.tensor([0.8])), torch.ones(3, 200, 200)
    doubled = torch.tensor([2.0, 2, 1]).diag()
    assert torch.equal(in_view(pseudo, doubled, (200, 200))[0], 2 * OBJECTS[:1])
    blank_ignored(image, pseudo, doubled, (200, 200))
    assert not image[:, 110:190, 110:190].any() and (image == 0).sum() == 3 * 80 * 80


@pytest.mark.parametrize(
    ("labeller", "evidence", "kind"),
    [
        ({}, dict(type="auto"), CalibratedLabelling),
        (dict(accept=0.6), dict(type="CLIPEvidence"), Labelling),
        (dict(precision=0.9), None, Labelling),
    ],
)
def test_which_rule_a_config_gets(labeller, evidence, kind):
    assert type(build_labelling(labeller, evidence)) is kind


def test_without_evidence_a_dense_heads_unsure_boxes_are_ignored():
    labeller = build_labelling(None, None, USUAL_RULES["centerness"]).labeller
    pseudo = labeller.propose(OBJECTS, torch.tensor([[0.3], [0.1]]), torch.zeros(2).long())
    assert (pseudo.accepted.tolist(), pseudo.ignored.tolist()) == ([True, False], [False, True])


def test_a_rare_class_is_among_the_examples():
    examples = [Example(str(n), OBJECTS[:1], torch.tensor([int(n == 77)])) for n in range(200)]
    assert "77" in [example.key for example in covering_classes(examples, 2)]
