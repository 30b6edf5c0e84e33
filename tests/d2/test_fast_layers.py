import copy

import pytest
import torch
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from helpers import random_boxes

from plpi_ext.d2.fast_layers import use_fast_pooling


@pytest.mark.parametrize("kind", ["ROIAlignV2", "ROIAlign", "ROIPool"])
@pytest.mark.parametrize("levels", [1, 3])
def test_pooling_gives_what_detectron2s_does(kind, levels):
    torch.manual_seed(0)
    strides = [8, 16, 32][:levels]
    features = [torch.randn(3, 4, 512 // stride, 640 // stride) for stride in strides]
    boxes = [Boxes(random_boxes(count, 500)) for count in (20, 0, 9)]
    stock = ROIPooler(5, [1 / stride for stride in strides], 0, kind, canonical_box_size=100)
    use_fast_pooling(fast := copy.deepcopy(stock))
    assert ("forward" in vars(fast)) == (kind == "ROIAlignV2")
    torch.testing.assert_close(fast(features, boxes), stock(features, boxes), atol=1e-4, rtol=1e-4)
