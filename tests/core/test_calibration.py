import pytest
import torch
from helpers import boxes
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core import calibration


def noisy_scores(outcomes, strength):
    """Their true log likelihoods are `strength` times them."""
    return strength * torch.eye(3)[outcomes] + torch.randn(len(outcomes), 3)


def test_temperatures_and_a_class_bias_are_recovered():
    outcomes = torch.randint(3, (6000,))
    leaning = 10 * (noisy_scores(outcomes, 1.0) + torch.tensor([2.0, 0, 0]))
    scores = torch.stack([leaning, noisy_scores(outcomes, 1.5)])
    fit = calibration.fit_helpful(scores, outcomes, torch.arange(6000) // 10)
    assert fit.weights.tolist() == pytest.approx([0.1, 1.5], rel=0.1)
    assert float(fit.bias[1] - fit.bias[0]) == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_on_fifteen_images_noise_a_liar_and_an_echo_get_no_weight(seed):
    torch.manual_seed(seed)
    outcomes = torch.randint(3, (45,))
    good = noisy_scores(outcomes, 2.5)
    scores = torch.stack([torch.randn(45, 3), noisy_scores((outcomes + 1) % 3, 3), good, good])
    weights = calibration.fit_helpful(scores, outcomes, torch.arange(45) // 3).weights
    assert (weights > 0).tolist() == [False, False, True, False]


def test_one_image_that_misleads_a_source_does_not_silence_it():
    outcomes, images = torch.randint(3, (360,)), torch.arange(360) // 20
    scores = noisy_scores(outcomes, 1.5) * torch.where(images == 0, -1, 1)[:, None]
    assert calibration.fit_helpful(scores[None], outcomes, images).weights > 0
    echo = calibration.fit_helpful(scores.expand(2, -1, -1), outcomes, images, torch.eye(2)[0] > 0)
    assert not echo.weights.any()


def test_a_few_separable_boxes_give_no_certainty():
    outcomes = torch.tensor([0, 1, 2] * 2)
    scores = 100 * torch.eye(3)[outcomes][None]
    fit = calibration.fit_pooling(scores, outcomes, torch.tensor([True]))
    assert 0.7 < fit.log_ratios(scores).softmax(dim=1).max() < 0.95


@given(st.lists(st.tuples(st.floats(0, 1, width=32), st.integers(0, 2)), unique_by=lambda r: r[0]))
def test_accepted_beliefs_average_the_target_in_every_class(rows):
    beliefs, labels = torch.tensor(rows).view(-1, 2).T
    thresholds = calibration.precision_thresholds(beliefs, labels.long(), 3, 0.8)
    for label in range(3):
        kept = beliefs[(labels == label) & (beliefs >= thresholds[label])]
        assert thresholds[label] <= 0.8 and kept.sum() >= 0.8 * len(kept) - 1e-4


def test_the_shift_reaches_a_count_within_its_limit():
    assert calibration.shift_to_count(torch.full((10,), -2.0), 5, 9) == pytest.approx(2)
    assert calibration.shift_to_count(torch.full((10,), -2.0), 5, 1) == 1


def test_a_move_that_overshoots_is_halved():
    start, moved, truth = (boxes(x, 0, x + 10, 10) for x in (0, 4, 2))
    assert calibration.best_share(start, moved, truth, torch.tensor([0])) == 0.5
