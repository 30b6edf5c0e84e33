import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.consensus import MedianConsensusPseudoLabeller
from plpi_ext.errors import InputError


@given(st.integers(1, 12), st.integers(0, 40), st.sampled_from([2, 4]))
def test_it_is_the_median_over_any_group_of_images(images, anchors, coordinates):
    objectness, deltas = torch.rand(images, anchors), torch.randn(images, anchors, coordinates)
    agreed = MedianConsensusPseudoLabeller(foreground=0.6, background=0.4)(objectness, deltas)
    median = np.median(objectness, axis=0)
    kept = np.flatnonzero(median > 0.4)
    assert agreed.anchors.tolist() == kept.tolist()
    assert agreed.foreground.tolist() == (median[kept] > 0.6).tolist()
    np.testing.assert_allclose(agreed.deltas, np.median(deltas, axis=0)[kept], atol=1e-6)


def test_thresholds_in_the_wrong_order_are_refused():
    with pytest.raises(InputError, match="background <= foreground"):
        MedianConsensusPseudoLabeller(foreground=0.1, background=0.5)
