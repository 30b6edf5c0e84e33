import torch
from helpers import boxes

from plpi_ext.evidence.cache import ImageCache, OverlapCache, fingerprint

A, B, C = (torch.full((3, 4, 4), value, dtype=torch.uint8) for value in range(3))
ROWS = dict(rows=torch.ones(100))


def test_rows_are_found_by_image_and_overlap_in_a_later_run(tmp_path):
    first, later = (OverlapCache(ImageCache(tmp_path, "m"), 1, 0.7) for _ in range(2))
    first.store(A, boxes([0, 0, 10, 10], [20, 0, 30, 10]), torch.tensor([[1.0], [2.0]]))
    asked = boxes([20, 0, 30, 8], [0, 0, 10, 6])
    rows, new = later.look_up(A, asked)
    assert rows[0] == 2 and new.tolist() == [False, True]
    assert later.look_up(B, asked)[1].all()


def test_another_model_or_a_changed_pixel_finds_nothing(tmp_path):
    layer, changed = torch.nn.Linear(2, 2), A.clone()
    cache = ImageCache(tmp_path, fingerprint(layer))
    cache.save(A, ROWS)
    changed[2, 3, 3] = 1
    assert cache.load(A) and not cache.load(changed) and not cache.load(A.view(3, 2, 8))
    assert not ImageCache(tmp_path, fingerprint(layer, "finer")).load(A)
    layer.bias.data[0] += 1
    assert not ImageCache(tmp_path, fingerprint(layer)).load(A)


def test_the_bound_holds_across_runs(tmp_path):
    for image in (A, B, C):
        ImageCache(tmp_path, "m", max_bytes=1000).save(image, ROWS)
    assert [bool(ImageCache(tmp_path, "m").load(i)) for i in (A, B, C)] == [True, True, False]


def test_a_damaged_file_or_an_unwritable_folder_only_costs_time(tmp_path):
    cache = ImageCache(tmp_path, "m")
    cache.save(A, ROWS)
    (path,) = tmp_path.glob("*/m/*")
    path.write_bytes(path.read_bytes()[:-9])
    assert cache.load(A) == {}
    below_a_file = ImageCache(path, "m")
    below_a_file.save(A, ROWS)
    assert below_a_file.load(A) == {}
