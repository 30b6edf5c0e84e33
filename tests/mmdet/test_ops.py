"""The expected values hold for the compiled extension too, which the classic stack has."""

import math

import mmcv._ext
import pytest
import torch
from helpers import boxes
from mmcv import ops

import plpi_ext.mmdet  # noqa: F401
from plpi_ext.engine import mmcv_ops as stand_in

pytestmark = pytest.mark.classic
COMPILED = hasattr(mmcv._ext, "__file__")


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0, 2]), (1, [1, 2])])
def test_nms(offset, kept):
    # The first two overlap by 1/3, or by 1/2 where a box includes its last pixel.
    where, scores = boxes([0, 0, 2, 2], [1, 0, 3, 2], [9, 9, 11, 11]), torch.tensor([0.5, 0.9, 0.1])
    assert ops.nms(where, scores, 0.4, offset)[1].tolist() == kept
    assert stand_in.nms(where, scores, 0.4, offset).tolist() == kept


def test_roi_align_and_its_gradient():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = ops.roi_align(ramp, torch.tensor([[0.0, 4, 4, 12, 12]]), 2, 0.5, 2, "avg", True)
    assert pooled.flatten().tolist() == [2.5, 4.5, 2.5, 4.5]
    pooled.sum().backward()
    assert torch.equal(ramp.grad[0, 0], torch.nn.functional.pad(torch.full((4, 4), 0.25), [2] * 4))


def test_the_stand_in_equals_the_installed_roi_align():
    features = torch.randn(2, 3, 9, 11, requires_grad=True)
    rois = torch.tensor([[1, -3, 2, 17.3, 30], [0, 4.5, 4, 9, 8]])
    expected, gradient = ops.roi_align(features, rois, (2, 3), 0.5), torch.randn(2, 3, 2, 3)
    expected.backward(gradient)
    options = dict(spatial_scale=0.5, sampling_ratio=0, pool_mode=1, aligned=True)
    pooled, spread = torch.empty_like(gradient), torch.empty_like(features)
    stand_in.roi_align_forward(features.detach(), rois, pooled, **options)
    stand_in.roi_align_backward(gradient, rois, None, None, spread, **options)
    torch.testing.assert_close((pooled, spread), (expected.detach(), features.grad))


def test_focal_loss_and_its_gradient():
    arguments = (torch.zeros(1, 2), torch.tensor([0]), torch.empty(0))
    losses, gradient = torch.empty(1, 2), torch.empty(1, 2)
    stand_in.sigmoid_focal_loss_forward(*arguments, losses, gamma=2, alpha=0.25)
    stand_in.sigmoid_focal_loss_backward(*arguments, gradient, gamma=2, alpha=0.25)
    assert losses[0].tolist() == pytest.approx([a * 0.25 * math.log(2) for a in (0.25, 0.75)])
    slope = 0.25 * (math.log(2) + 0.5)
    assert gradient[0].tolist() == pytest.approx([-0.25 * slope, 0.75 * slope])


@pytest.mark.skipif(COMPILED, reason="the compiled extension has every op")
def test_other_ops_say_what_is_missing():
    with pytest.raises(NotImplementedError, match="softnms needs mmcv's compiled extension"):
        ops.soft_nms(boxes(0, 0, 1, 1), torch.ones(1))
