import cv2
import numpy as np
import pytest
import torch

from plpi_ext.iss.arrays import ArraySite
from plpi_ext.iss.channels import Channels
from plpi_ext.iss.experiment import IN_ORDER
from plpi_ext.iss.first_labels import find_bright_points
from plpi_ext.iss.normalisation import normalise
from plpi_ext.iss.simulator import Conditions, SimulatedSite
from plpi_ext.iss.sites import prepare


def prepared(pixels):
    return prepare(ArraySite("1", pixels, Channels.parse(IN_ORDER)))


@pytest.mark.parametrize(("drift", "distortion", "bend"), [(40, 0, 0), (8, 6, 0), (4, 0, 2)])
def test_cycles_and_channels_come_into_register_across_the_field(drift, distortion, bend):
    conditions = Conditions(640, 1500, drift=drift, distortion=distortion, specks_per_cell=0)
    site = SimulatedSite(["ACG", "GTA", "CAT", "TGC"], conditions, seed=1)
    pixels = np.array(list(site.images()))
    y, x = np.mgrid[:640, :640].astype("f4")
    pixels[2] = [cv2.remap(p, x + bend * np.sin(y / 130), y, cv2.INTER_LINEAR) for p in pixels[2]]
    pixels[1, 3] = np.roll(pixels[1, 3], 2, axis=0)  # one lens is off
    with prepared(pixels) as result:
        bright = find_bright_points(result.window(0, 0, 640, 640))
    truth = torch.tensor(site.spots[["y", "x"]].to_numpy("f4"))
    inner = ((truth > 50) & (truth < 590)).all(dim=1)
    for cycle, shift in enumerate(result.shifts):
        misses = torch.cdist(truth[inner], bright.points[bright.cycles == cycle]).amin(dim=1)
        assert misses.quantile(0.7) < 0.7
        moved = site.motion(cycle) @ [320, 320, 1] - 320
        assert [shift["x"], shift["y"]] == pytest.approx(moved, abs=0.5 + bend)
    assert (result.shifts[1]["spread"] > 1) == bool(distortion)


def test_normalising_ignores_bit_depth_offset_and_empty_margins(screen):
    image = screen.pixels[0, 0]
    plane, noise = normalise(image)
    for other in (image * 16 + 500, image / 65535):
        np.testing.assert_allclose(normalise(other)[0], plane, atol=0.01)
    assert normalise(np.pad(image, 200))[1] == pytest.approx(noise, rel=0.15)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_site_is_all_zeros(value):
    with prepared(np.full((3, 4, 33, 47), value)) as result:
        assert result.window(-5, -5, 60, 60).abs().max() < 0.01
