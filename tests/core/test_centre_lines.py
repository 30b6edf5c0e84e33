import numpy as np
import pytest

from plpi_ext.core.centre_lines import CentreLines, compare, heatmap, trace
from plpi_ext.core.pixel_classes import FULL_HEAT

# A trunk of 40 voxels that forks into two twigs of about 14.
TREE = CentreLines(
    np.array([[8, 30, 5], [8, 30, 45], [8, 20, 55], [8, 40, 55]], float), np.array([-1, 0, 1, 1])
)
SHAPE = (16, 60, 70)


def test_the_heat_is_a_gaussian_of_the_distance_in_real_units():
    heat = heatmap(TREE, SHAPE, 2, spacing=[2, 1, 1])
    assert heat[8, 30, 20] == FULL_HEAT
    assert heat[8, 32, 20] == heat[9, 30, 20] == round(FULL_HEAT * np.exp(-0.5))
    assert heat[0, 0, 0] == 0


def test_tracing_a_heatmap_gives_its_tree_back():
    traced = trace(heatmap(TREE, SHAPE, 1.5))
    assert (traced.parents < np.arange(len(traced.parents))).all()
    assert (traced.parents == -1).sum() == 1
    assert min(compare(traced, TREE).values()) == 1


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_straight_tube_of_any_width_is_traced(width):
    heat = np.zeros((10, 10, 50), np.uint8)
    heat[3 : 3 + width, 3 : 3 + width, 5:45] = FULL_HEAT
    assert np.ptp(trace(heat).points[:, 2]) >= 34


def test_coverage_counts_each_branch_once_whatever_its_length():
    trunk = CentreLines(TREE.points[:2], TREE.parents[:2])
    scores = compare(trunk, TREE)
    assert scores["coverage_3"] == pytest.approx((1 + 2 * 3 / 15) / 3)
    assert scores["precision_3"] == 1


def test_tracing_everything_loses_precision_and_tracing_nothing_scores_zero():
    everywhere = np.argwhere(np.ones(SHAPE))[::3].astype(float)
    scores = compare(CentreLines(everywhere, np.full(len(everywhere), -1)), TREE)
    assert scores["coverage_3"] == 1 and scores["precision_3"] < 0.05
    assert set(compare(trace(np.zeros(SHAPE, np.uint8)), TREE).values()) == {0}
