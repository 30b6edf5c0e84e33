import numpy as np
import pytest
import torch
from mmcv.transforms import Compose
from PIL import Image

from plpi_ext.engine.config_files import load_config
from plpi_ext.mmdet.augmentations import RandomColourOperation, RandomGeometricOperation
from plpi_ext.mmdet.views import unlabelled_pipeline, weak_view


def test_geometric_operations_span_their_ranges():
    np.random.seed(0)
    maps = np.stack([RandomGeometricOperation().draw(100, 200) for _ in range(2000)])
    shifts = maps[(maps[:, :2, :2] == np.eye(2)).all(axis=(1, 2)), :2, 2]
    assert len(shifts) == pytest.approx(1000, abs=80)
    assert np.abs(shifts).max(axis=0) == pytest.approx([20, 10], abs=0.2)
    assert maps[:, 0, 0].min() == pytest.approx(np.cos(np.radians(30)), abs=0.005)
    assert np.abs(maps[:, 0, 1]).max() == pytest.approx(np.tan(np.radians(30)), abs=0.01)


def test_colour_operations_with_worked_numbers():
    choices = RandomColourOperation().choices
    assert len(choices) == 9 * 9
    results = {
        (type(choice).__name__, choice.level): choice(dict(img=np.full((4, 4, 3), 100, np.uint8)))
        for choice in choices
    }
    for key, value in {
        ("ColorTransform", 9): 100,
        ("Brightness", 1): 30,
        ("Brightness", 9): 170,
        ("Solarize", 1): 155,
        ("Posterize", 5): 64,
    }.items():
        assert results[key]["img"][0, 0, 0] == value


def test_every_view_knows_where_a_pixel_went(tmp_path):
    picture = np.zeros((120, 160, 3), np.uint8)
    picture[46:54, 66:74, 0] = 255
    Image.fromarray(picture).save(tmp_path / "dot.png")
    supervised = load_config("supervised_cpu").train_dataloader.dataset.pipeline
    weak = weak_view(supervised, [])
    pipeline = Compose(unlabelled_pipeline(weak, [*weak, dict(type="RandomGeometricOperation")]))
    np.random.seed(0)
    for _ in range(20):
        views = pipeline(dict(img_path=str(tmp_path / "dot.png")))
        for view in ("unsup_teacher", "unsup_student"):
            y, x = torch.nonzero(views["inputs"][view][2] > 200).float().mean(0) + 0.5
            expected = views["data_samples"][view].homography_matrix @ [70, 50, 1]
            assert [x, y] == pytest.approx(expected[:2], abs=1.5)
    original = views["data_samples"]["unsup_teacher"].original_rgb
    assert np.array_equal(original.permute(1, 2, 0), picture)
