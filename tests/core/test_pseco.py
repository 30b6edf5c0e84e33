import math

import pytest
import torch
from helpers import boxes, random_boxes, slow_iou
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.pseco import assign_by_prediction, consistency_weights


def test_assignment_with_worked_numbers():
    # IoUs 1, 0.8, 0.5 and 0.3: the bag sums to 2.3, so two are positive.
    predicted = boxes([0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 5], [0, 0, 10, 3])
    # For class 1, s * u is 0.1, 0.72, 0.4; the last box is outside the bag.
    scores = torch.tensor([[0.9, 0.1], [0, 0.9], [0, 0.8], [0, 1]])
    far_away = predicted + 100
    arguments = (predicted, scores, boxes(0, 0, 10, 10), torch.tensor([1]))
    assert assign_by_prediction(far_away, *arguments).tolist() == [-1, 0, 0, -1]
    far_away[1] = 0  # an empty proposal loses its place, and nobody inherits it
    assert assign_by_prediction(far_away, *arguments).tolist() == [-1, -1, 0, -1]


@given(st.integers(0, 10**6), st.integers(0, 60), st.integers(0, 4))
def test_assignment_against_loops(seed, proposal_count, box_count):
    torch.manual_seed(seed)
    predicted, targets = random_boxes(proposal_count, 15), random_boxes(box_count, 15)
    scores, labels = torch.rand(proposal_count, 3), torch.randint(3, (box_count,))
    bags = [[] for _ in targets]
    for index, box in enumerate(predicted.tolist() if box_count else []):
        u, j = max((slow_iou(box, target), j) for j, target in enumerate(targets.tolist()))
        if u >= 0.4:
            bags[j].append((math.sqrt(scores[index, labels[j]] * u), u, index))
    expected = [-1] * proposal_count
    for j, bag in enumerate(bags):
        k = max(1, int(sum(sorted(u for _, u, _ in bag)[-12:])))
        for _, _, index in sorted(bag)[-k:]:
            expected[index] = j
    assigned = assign_by_prediction(predicted + 3, predicted, scores, targets, labels)
    assert assigned.tolist() == expected


def test_voting_with_worked_numbers():
    predicted = boxes([0, 0, 10, 10], [0, 0, 10, 4], [0, 0, 10, 6])
    targets = boxes(0, 0, 10, 10).expand(3, 4)
    weights = consistency_weights(predicted, targets, torch.tensor([7, 2, 7]))
    scale = (0.8 + 0.4 + 0.8) / (0.64 + 0.16 + 0.64)  # sigma is 0.8 for box 7 and 0.4 for box 2
    assert weights.tolist() == pytest.approx([0.64 * scale, 0.16 * scale, 0.64 * scale])


def test_voting_without_positives_or_overlap():
    assert consistency_weights(boxes(), boxes(), torch.tensor([], dtype=torch.long)).shape == (0,)
    assert consistency_weights(boxes(0, 0, 1, 1), boxes(5, 5, 6, 6), torch.tensor([0])) == 0
