import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.class_prior import Area
from plpi_ext.core.nnpu import NNPU, nnpu_objective
from plpi_ext.core.pixel_classes import FULL_HEAT, IGNORE
from plpi_ext.core.pixel_labels import PixelLabeller
from plpi_ext.core.tiling import Windows
from plpi_ext.errors import InputError

PAPER = dict(prior="paper", negatives=0.2, positives=0)


def label(features, classifier, size=64, **settings):
    """The proposal and the labels, for a network whose features are its input."""
    labeller, shape = PixelLabeller(**dict(positive=0.8) | settings), features.shape[1:]

    def network(window):
        return [torch.einsum("kf,bf...->bk...", classifier, window), window]

    tiles = Windows(size, 0, 1, 1).tiles(network, features, shape, torch.device("cpu"))
    proposal = labeller.propose(tiles, shape)
    rules = labeller.learn(proposal, classifier)
    return proposal, labeller.settle(proposal, rules)


def label_probabilities(probabilities, **settings):
    return label(
        torch.tensor(probabilities).logit()[None, None], torch.tensor([[0.0], [1]]), **settings
    )


def test_the_risk_is_kiryos_while_its_negative_part_is_not_below_zero():
    positive, unlabelled = torch.tensor([1.0, 2]), torch.tensor([0.5, -1, 3])
    wanted = 0.3 * (-positive).sigmoid().mean() + unlabelled.sigmoid().mean()
    wanted -= 0.3 * positive.sigmoid().mean()
    assert nnpu_objective(positive, unlabelled, 0.3) == pytest.approx(float(wanted))


def test_a_negative_risk_below_zero_is_raised_and_nothing_else():
    positive = torch.tensor([2.0], requires_grad=True)
    unlabelled = torch.tensor([-2.0], requires_grad=True)
    nnpu_objective(positive, unlabelled, 0.9).backward()
    assert positive.grad > 0 > unlabelled.grad  # a clamp would give a negative and a zero


@pytest.mark.parametrize("fitting", [NNPU(), NNPU(300, 0.01, None, None)])
def test_nnpu_finds_a_feature_that_the_network_does_not_use(fitting):
    hidden = torch.rand(3000) < 0.4
    unlabelled, positive = torch.randn(3000, 2), torch.randn(500, 2)
    unlabelled[:, 1] += 4 * hidden
    positive[:, 1] += 4
    weights = fitting.fit(positive, unlabelled, 0.4, torch.tensor([0.3, 0]))
    assert hidden[(unlabelled @ weights).argsort()[:600]].float().mean() < 0.05


def test_thresholds_leave_the_middle_ignored():
    _, labels = label_probabilities([0.05, 0.11, 0.79, 0.81], select="none")
    assert labels.tolist() == [[0, IGNORE, IGNORE, 1]]


def test_the_papers_rule_makes_a_fifth_of_the_ambiguous_pixels_negative():
    ambiguous = torch.linspace(0.15, 0.75, 100).tolist()
    _, labels = label_probabilities(
        [0.9] * 20 + ambiguous, **PAPER, nnpu=NNPU(50, 0.01, None, None)
    )
    assert labels[0].tolist() == [1] * 20 + [0] * 20 + [IGNORE] * 80


def test_the_estimated_prior_sets_how_many_are_taken_from_each_end():
    ambiguous = torch.linspace(0.11, 0.4, 200).tolist()  # their mean is 0.255
    _, labels = label_probabilities([0.9] * 20 + ambiguous, negatives=0.5, positives=0.5)
    assert labels[0, 20:].tolist() == [0] * 74 + [IGNORE] * 101 + [1] * 25


@pytest.mark.parametrize("probabilities", [[0.01] * 40 + [0.99] * 40, [0.01] * 80, [0.5] * 80])
def test_an_image_without_ambiguous_or_confident_pixels_is_no_error(probabilities):
    proposal, labels = label_probabilities(probabilities)
    assert torch.equal(labels, proposal.labels)


def test_doubt_between_two_foreground_classes_never_becomes_background():
    between = torch.linspace(-3, 3, 400)
    logits = torch.stack([torch.full((400,), -9.0), -between / 2, between / 2])[:, None]
    proposal, labels = label(logits, torch.eye(3))
    assert set(labels.unique().tolist()) == {1, 2, IGNORE}
    assert (labels == IGNORE).sum() < (proposal.labels == IGNORE).sum()


def test_a_heatmaps_positives_keep_their_heat():
    _, labels = label_probabilities([0.001, 0.2, 0.5], heatmap=True, positive=0.39, negative=0.008)
    assert labels.tolist() == [[0, IGNORE, FULL_HEAT // 2]]


@given(st.integers(0, 99), st.integers(2, 4), st.sampled_from([(31, 45), (9, 11, 13)]))
def test_selection_only_fills_ignored_pixels_however_the_image_is_cut(seed, classes, shape):
    torch.manual_seed(seed)
    features, classifier = torch.randn(5, *shape), torch.randn(classes, 5)
    proposal, labels = label(features, classifier, nnpu=NNPU(3))
    settled = proposal.labels != IGNORE
    assert torch.equal(labels[settled], proposal.labels[settled])
    assert ((labels < classes) | (labels == IGNORE)).all()
    cut, _ = label(features, classifier, size=8, select="confidence")
    assert torch.equal(
        cut.ambiguous.places.sort().values, (cut.labels == IGNORE).flatten().nonzero()[:, 0]
    )
    assert (cut.labels != proposal.labels).sum() <= 1


@pytest.mark.parametrize(
    "settings", [dict(negative=0.95), dict(select="PU"), dict(prior="true"), dict(positives=2)]
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PixelLabeller(**settings)


def test_the_prior_moves_towards_the_labelled_area_as_far_as_that_is_steady():
    steady, varied = Area.of([0.08, 0.08]), Area.of([0.01, 0.15])
    assert steady.prior(0.5, confident=0.06, ambiguous=0.04) == pytest.approx(0.5)
    # Both variances are 0.012², so half of the missing 0.02 is made up.
    assert steady.prior(0.5, confident=0.04, ambiguous=0.04) == pytest.approx(0.75)
    assert varied.prior(0.5, confident=0.04, ambiguous=0.04) == pytest.approx(0.5, abs=0.01)
    assert 0 < steady.prior(0.5, confident=0.5, ambiguous=0.04) < 0.05


def test_an_image_that_is_all_ambiguous_keeps_a_bounded_number_of_features(monkeypatch):
    monkeypatch.setattr("plpi_ext.core.pixel_labels.KEPT_FEATURES", 2000)
    proposal, labels = label(torch.zeros(4, 64, 64), torch.ones(2, 4), size=32)
    assert proposal.ambiguous.features.shape == (500, 4) and (labels == IGNORE).all()
