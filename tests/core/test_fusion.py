import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.bands import ConfidenceBands
from plpi_ext.core.fusion import fuse, top_classes
from plpi_ext.errors import InputError

tables = given(st.integers(0, 10**6), st.integers(0, 6), st.integers(1, 9))


def draw(seed, rows, classes):
    torch.manual_seed(seed)
    return torch.rand(rows, classes) + 0.01, torch.rand(rows, classes) + 0.01


@tables
def test_equation_2_by_hand(seed, rows, classes):
    teacher, evidence = draw(seed, rows, classes)
    posterior = fuse(teacher, evidence.log(), top_classes(teacher, 3)).exp()
    assert posterior.shape == (rows, classes)
    for t, e, row in zip(teacher.tolist(), evidence.tolist(), posterior.tolist(), strict=True):
        best = sorted(range(classes), key=t.__getitem__)[-3:]
        product = [t[k] * e[k] if k in best else 0 for k in range(classes)]
        assert row == pytest.approx([p / sum(product) for p in product], abs=1e-5)


@tables
def test_flat_evidence_changes_nothing(seed, rows, classes):
    teacher, _ = draw(seed, rows, classes)
    posterior = fuse(teacher, torch.full_like(teacher, -7)).exp()
    torch.testing.assert_close(posterior, teacher / teacher.sum(1, keepdim=True))


@tables
def test_class_order_does_not_matter_even_with_ties(seed, rows, classes):
    teacher, evidence = draw(seed, rows, classes)
    teacher, order = teacher.mul(3).ceil(), torch.randperm(classes)
    shuffled = fuse(teacher[:, order], evidence[:, order], top_classes(teacher[:, order], 2))
    torch.testing.assert_close(shuffled, fuse(teacher, evidence, top_classes(teacher, 2))[:, order])


def test_products_too_small_for_floats_still_rank():
    posterior = fuse(torch.tensor([[1e-30, 1e-31, 0]]), torch.tensor([[-900.0, -890, -990]]))
    assert posterior.argmax() == 1 and posterior.isfinite().all()


def test_evidence_that_rules_out_everything_leaves_the_teacher():
    teacher = torch.tensor([[0.25, 0.75]])
    torch.testing.assert_close(fuse(teacher, torch.full((1, 2), -torch.inf)).exp(), teacher)


def test_both_thresholds_belong_to_the_mediocre_band():
    confident, mediocre = ConfidenceBands(0.5, 0.25).split(torch.tensor([0.2, 0.25, 0.5, 0.6]))
    assert confident.tolist() == [False, False, False, True]
    assert mediocre.tolist() == [False, True, True, False]


@pytest.mark.parametrize("thresholds", [(0.3, 0.5), (1.5, 0.5), (0.5, -0.1), (float("nan"), 0)])
def test_thresholds_out_of_order(thresholds):
    with pytest.raises(InputError, match="mediocre <= confident"):
        ConfidenceBands(*thresholds)
