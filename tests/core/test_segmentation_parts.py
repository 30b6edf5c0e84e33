import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from plpi_ext.core.dice import foreground_dice, overlaps, pixel_losses
from plpi_ext.core.muon import MuonAdamW, orthogonalised
from plpi_ext.core.networks import FRUNet, PlainUNet
from plpi_ext.core.patches import Patches, Source, landmarks
from plpi_ext.core.pixel_classes import IGNORE, soft_targets
from plpi_ext.core.preparation import Preparation, areas_and_outlines, zoom_for
from plpi_ext.core.tiling import Windows
from plpi_ext.errors import InputError


def stitched(windows, network, image, shape):
    output = torch.full(shape, torch.nan)
    for tile in windows.tiles(network, image, shape, torch.device("cpu")):
        assert output[tile.box].isnan().all()
        output[tile.box] = tile.logits()[0]
    return output


def test_frunet_has_the_papers_size():
    count = sum(weight.numel() for weight in FRUNet(in_channels=1).parameters())
    assert count == pytest.approx(5.72e6, rel=0.002)


@pytest.mark.parametrize("shape", [(24, 16), (8, 16, 24)])
@pytest.mark.parametrize(("kind", "options"), [(PlainUNet, {}), (FRUNet, dict(width=2))])
def test_networks_give_full_size_features_and_use_every_weight(kind, options, shape):
    network = kind(2, dims=len(shape), **options)
    (features,) = network(torch.randn(2, 2, *shape))
    assert features.shape == (2, network.out_channels, *shape)
    features.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())


@given(st.lists(st.tuples(st.integers(1, 40), st.floats(1, 3)), min_size=2, max_size=3))
def test_tiles_cover_any_output_once_and_in_place(axes):
    image = torch.randn(1, *(side for side, _ in axes))
    shape = [round(side * zoom) for side, zoom in axes]
    found = stitched(Windows(16, 4, 1, 4), lambda window: [window], image, shape)
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    torch.testing.assert_close(
        found, functional.interpolate(image[None], shape, mode=mode)[0, 0], atol=1e-4, rtol=0
    )


@torch.no_grad()
def test_a_unet_gives_the_same_result_at_any_size_and_in_windows():
    network, image = PlainUNet(1, (4, 8, 8)).eval(), torch.randn(1, 131, 150)
    whole = stitched(Windows(), network, image, (131, 150))
    cut = stitched(Windows(96, 32), network, image, (131, 150))
    cropped = stitched(Windows(), network, image[:, :101, :117], (101, 117))
    torch.testing.assert_close(cut, whole, atol=1e-5, rtol=0)
    torch.testing.assert_close(cropped[:70, :85], whole[:70, :85], atol=1e-5, rtol=0)


@pytest.mark.parametrize("size", [(32, 32), (8, 24, 24)])
@pytest.mark.parametrize("finer", [1, 2])
def test_patches_keep_images_and_labels_together(size, finer):
    dims = len(size)
    blocks = torch.randint(2, (1, 1, *[4] * dims)).float()
    image = functional.interpolate(blocks, scale_factor=8)[0]
    labels = functional.interpolate(blocks, scale_factor=8 * finer)[0, 0].byte()
    sources = [Source(image, labels, landmarks(labels))] * 12
    random = torch.Generator().manual_seed(0)
    images, cut = Patches(size).cut(sources, random)
    inside = cut != IGNORE
    assert 0.3 < inside.float().mean() < 1
    assert (images[:, 0].round() == cut)[inside].float().mean() > 0.97


def test_patches_find_a_tiny_foreground():
    labels = torch.zeros(900, 900, dtype=torch.uint8)
    labels[700:704, 100:104] = 1
    sources = [Source(torch.zeros(1, 900, 900), labels, landmarks(labels))] * 20
    _, cut = Patches(on_foreground=1).cut(sources, torch.Generator().manual_seed(0))
    assert (cut == 1).flatten(1).any(1).sum() >= 17


@pytest.mark.parametrize("heatmap", [False, True])
def test_ignored_pixels_get_no_gradient(heatmap):
    logits = torch.randn(1, 2, 1, 3, requires_grad=True)
    for labels, moved in (([0, 1, IGNORE], [True, True, False]), ([IGNORE] * 3, [False] * 3)):
        targets = soft_targets(torch.tensor([[labels]], dtype=torch.uint8), 2, heatmap)
        (gradient,) = torch.autograd.grad(sum(pixel_losses(logits, targets, 1).values()), logits)
        assert (gradient[0, 1, 0] != 0).tolist() == moved


def test_dice_leaves_out_the_background_and_ignored_pixels():
    truth = torch.tensor([0] * 96 + [1, 1, 1, IGNORE], dtype=torch.uint8)
    found = torch.tensor([0] * 98 + [1, 1], dtype=torch.uint8)
    assert foreground_dice(overlaps(found, truth, 3)) == 0.5


def test_the_zoom_follows_the_thinnest_class_and_spares_a_coarse_axis():
    labels = np.zeros((2, 400, 400), np.uint8)
    labels[:, 10:20], labels[:, 100:300, 100:300] = 1, 2
    measures = areas_and_outlines(labels, 3)
    assert zoom_for(measures, 6.4, [5, 1, 1], 0) == [1, 0.5, 0.5]
    assert zoom_for(measures, 50, [1, 1, 1], 0) == [1, 1, 1]


def test_bit_depth_grey_and_missing_values_do_not_change_what_the_network_sees():
    pixels = np.random.default_rng(0).integers(256, size=(1, 20, 30))
    prepare = Preparation(3, [0.5, 0.5])
    wanted = prepare(pixels.astype(np.uint8), None, "")
    assert wanted.shape == (3, 10, 15)
    for same in ((pixels * 257).astype(">u2"), pixels.repeat(3, 0) / 255):
        torch.testing.assert_close(prepare(same, None, ""), wanted, atol=1e-4, rtol=0)
    assert not prepare(np.full((1, 8, 8), 7), None, "").any()
    assert prepare(np.where(pixels > 250, np.nan, pixels), None, "").isfinite().all()


def test_volumes_are_brought_to_the_labelled_spacing():
    prepare, pixels = Preparation(1, [1, 1, 1], [2, 1, 1]), np.zeros((1, 10, 20, 20))
    assert prepare(pixels, (4, 0.5, 0.5), "").shape == (1, 20, 10, 10)
    with pytest.raises(InputError, match=r"a\.nii has voxels.*units"):
        prepare(pixels, (2000, 1000, 1000), "a.nii")


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_orthogonalising_evens_the_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalised(100 * torch.randn(shape)).float())
    assert 0.6 < values.min() < values.max() < 1.3


def test_muon_trains_every_layer_and_resumes_exactly():
    def steps(network, optimiser):
        for _ in range(20):
            optimiser.zero_grad()
            (loss := (network(images) - images[:, :1]).square().mean()).backward()
            optimiser.step()
        return loss.item()

    network = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3, padding=1), torch.nn.Conv2d(8, 1, 1))
    images, optimiser = torch.randn(4, 8, 8, 8), MuonAdamW(network.parameters(), 0.03)
    assert steps(network, optimiser) < 0.1
    twin = copy.deepcopy(network)
    resumed = MuonAdamW(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    assert steps(twin, resumed) == steps(network, optimiser)
