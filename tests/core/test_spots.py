import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from plpi_ext.core.blinking import blinks_like
from plpi_ext.core.letter_classifier import LetterClassifier
from plpi_ext.core.spot_targets import SpotTargets, overlay
from plpi_ext.core.spots import dense_targets, is_peak, sample_patches
from plpi_ext.core.unmixing import Unmixing


@given(st.integers(0, 99))
def test_peaks_of_a_map_with_ties_never_touch_and_hold_its_maximum(seed):
    heat = torch.randint(1, 4, (9, 7), generator=torch.Generator().manual_seed(seed)).float()
    pixels = heat.nonzero()
    peaks = pixels[is_peak(pixels, heat.flatten(), (9, 7))]
    assert heat[tuple(peaks.T)].max() == heat.max()
    assert (torch.pdist(peaks.float(), torch.inf) > 1).all()


def test_targets_lead_back_to_their_points():
    points = torch.tensor([[0.2, 0.3], [6.4, 3.9], [6.1, 7.2]])
    maps, offsets = dense_targets(points, torch.tensor([[1.0, 0], [1, 0], [1, 1]]), (10, 12))
    for heat, offset, expected in zip(maps, offsets, (points, points[2:]), strict=True):
        pixels = heat.nonzero()
        peaks = pixels[is_peak(pixels, heat[heat > 0], (10, 12))]
        torch.testing.assert_close(peaks + offset[tuple(peaks.T)], expected)


def test_a_patch_is_the_pixels_around_a_point_turned_about_it():
    planes, point = torch.randn(2, 9, 12), torch.tensor([[4.0, 6.0]] * 2)
    plain, turned = sample_patches(planes, point, 2, torch.tensor([0, torch.pi / 2]))
    torch.testing.assert_close(plain.view(2, 5, 5), planes[:, 2:7, 4:9])
    torch.testing.assert_close(turned.view(2, 5, 5), planes[:, 2:7, 4:9].rot90(1, (1, 2)))


@given(st.integers(0, 31), st.integers(0, 47))
def test_an_overlay_has_a_label_on_each_copy_of_a_spot(y, x):
    planes = torch.zeros(2, 32, 48)
    planes[0, y, x] = 1000
    ones = torch.ones(1, 1)
    mixed, targets = overlay(planes, SpotTargets(torch.tensor([[y, x]]) * 1.0, ones, ones[0], ones))
    assert sorted(targets.points.tolist()) == (mixed[0] > 50).nonzero().tolist()
    assert not mixed[1].any()  # an absent anchor stays absent


def test_unmixing_finds_crosstalk_and_carry_over():
    letters = one_hot(torch.randint(4, (300, 5)), 4).float()
    crosstalk = torch.eye(4) + torch.tensor(
        [[0, 0.8, 0, 0], [0.3, 0, 0, 0], [0] * 4, [0, 0, 0.5, 0]]
    )
    seen = 50 * letters @ crosstalk
    seen[:, 1:] += 0.7 * seen[:, :-1].clone()
    unmixing = Unmixing(5)
    optimiser = torch.optim.Adam(unmixing.parameters(), 0.01)
    for _ in range(300):
        optimiser.zero_grad()
        unmixing.loss(seen, letters).backward()
        optimiser.step()
    assert (seen.argmax(-1) != letters.argmax(-1)).any()
    assert (unmixing(seen[..., None])[..., 0].argmax(-1) == letters.argmax(-1)).all()


def test_the_classifier_cannot_learn_one_barcode_by_heart():
    letters = one_hot(torch.arange(4), 4).float().expand(64, 4, 4)
    classifier = LetterClassifier(4, samples=1)
    optimiser = torch.optim.Adam(classifier.parameters(), 0.01)
    for _ in range(150):
        signal = (20 * letters + torch.randn(64, 4, 4))[..., None]
        optimiser.zero_grad()
        sum(classifier.letter_losses(signal, classifier(signal)[0], letters).values()).backward()
        optimiser.step()
    others = torch.randint(4, (200, 4))
    signal = (20 * one_hot(others, 4) + torch.randn(200, 4, 4))[..., None]
    assert (classifier(signal)[0].argmax(-1) == others).float().mean() > 0.99


def test_a_spot_blinks_like_its_barcode_and_a_steady_glow_does_not():
    letters, gains = torch.randint(4, (300, 9)), torch.rand(9, 4) + 0.5
    glow = 100 * torch.rand(300, 1, 4) + torch.randn(300, 9, 4)
    assert blinks_like(glow + 5 * one_hot(letters, 4) / gains, letters, gains).all()
    assert blinks_like(glow, letters, gains).float().mean() < 0.05
