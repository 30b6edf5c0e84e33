"""The sparse RoIAlign, against torchvision's."""

import pytest
import torch
from torchvision.ops import roi_align

from plpi_ext.core.roi_pooling import pool_pyramid

SCALES = (1 / 4, 1 / 8, 1 / 64)


def pyramid_of_two_images():
    shapes = [(2, 3, 12, 16), (2, 3, 6, 8), (2, 3, 1, 1)]
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("sampling", [0, 1, 2])
@pytest.mark.parametrize("seed", range(10))
def test_values_and_gradients_are_torchvisions(seed, sampling):
    torch.manual_seed(seed)
    pyramid, count, size = pyramid_of_two_images(), 1 + 7 * seed, (1 + seed % 4, 3)
    corners = torch.rand(count, 2) * 110 - 30  # some lie partly or wholly outside
    sides = torch.rand(count, 2) * 70 * (torch.rand(count, 2) > 0.1)
    rois = torch.cat([torch.randint(2, (count, 1)), corners, corners + sides], dim=1)
    levels = torch.randint(3, (count,))
    on_each = [
        roi_align(level, rois, size, scale, sampling, aligned=True)
        for level, scale in zip(pyramid, SCALES, strict=True)
    ]
    expected = torch.stack(on_each)[levels, torch.arange(count)]
    pooled = pool_pyramid(pyramid, SCALES, rois, levels, size, sampling)
    torch.testing.assert_close(pooled, expected, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, pyramid, pull) for result in (pooled, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rois", [[], [[0, 5, 5, 5, 5]], [[1, *[float("nan")] * 4]]])
def test_no_box_and_empty_boxes_pool_nothing_and_reach_every_level(rois):
    pyramid, rois = pyramid_of_two_images(), torch.tensor(rois, dtype=torch.float).view(-1, 5)
    pooled = pool_pyramid(pyramid, SCALES, rois, (rois[:, 1] * 0).long(), (2, 2), 0)
    assert pooled.shape == (len(rois), 3, 2, 2) and not pooled.any()
    assert not any(part.any() for part in torch.autograd.grad(pooled.sum(), pyramid))
