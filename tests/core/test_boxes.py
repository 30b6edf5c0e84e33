import copy

import pytest
import torch
from helpers import boxes, random_boxes, slow_iou
from torch import nn

from plpi_ext.core.boxes import iou, nesting, project
from plpi_ext.core.precision import autocast_forward, compute_dtype
from plpi_ext.errors import InputError


def test_iou_by_hand():
    a, b = random_boxes(7, 60), random_boxes(5, 60)
    expected = [[slow_iou(x, y) for y in b.tolist()] for x in a.tolist()]
    torch.testing.assert_close(iou(a, b), torch.tensor(expected))


def test_large_half_precision_boxes_do_not_overflow():
    assert iou(boxes(0, 0, 1000, 1000).half(), boxes(0, 0, 1000, 500).half()) == 0.5


def test_empty_boxes_overlap_nothing():
    assert iou(boxes(1, 1, 1, 1), boxes(1, 1, 1, 1)) == 0


def test_nesting_is_relative_to_the_smaller_box():
    small = boxes([2, 2, 4, 4], [9, 0, 11, 2])
    assert nesting(boxes(0, 0, 10, 10), small).tolist() == [[1, 0.5]]


def test_projection_encloses_and_clips():
    shear = torch.tensor([[1, 0.5, -15], [0, 1, 0], [0, 0, 1]])
    # The corners' x: 10 + 0 - 15 = -5, and 30 + 20 - 15 = 35.
    assert project(boxes(10, 0, 30, 40), shear, (25, 100)).tolist() == [[0, 0, 35, 25]]
    assert project(boxes(), shear, (25, 100)).shape == (0, 4)


def test_autocast_covers_the_module_alone():
    layer, inputs = nn.Linear(8, 8), torch.randn(4, 8)
    exact = layer(inputs)
    autocast_forward(layer, torch.bfloat16)
    rounded = layer(inputs)
    assert rounded.dtype == torch.float32 and not torch.equal(rounded, exact)
    torch.testing.assert_close(rounded, exact, atol=0.03, rtol=0)
    twin = copy.deepcopy(layer)
    nn.init.zeros_(layer.weight)
    assert torch.equal(twin(inputs), rounded)


def test_unknown_precision():
    with pytest.raises(InputError, match="'half'"):
        compute_dtype("half", torch.device("cpu"))
