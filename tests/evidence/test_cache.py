import torch
from helpers import boxes

from plpi_ext.evidence.cache import OverlapCache


def test_rows_are_found_by_image_and_overlap():
    cache = OverlapCache(width=1, min_iou=0.7)
    cache.store("a", boxes([0, 0, 10, 10], [20, 0, 30, 10]), torch.tensor([[1.0], [2.0]]))
    asked = boxes([20, 0, 30, 8], [0, 0, 10, 6])
    rows, new = cache.look_up("a", asked)
    assert rows[0] == 2 and new.tolist() == [False, True]
    assert cache.look_up("b", asked)[1].all()


def test_the_least_recently_used_image_goes_first():
    cache, box = OverlapCache(width=1, min_iou=0.7, max_boxes=2), boxes(0, 0, 1, 1)
    for key in "abc":
        cache.store(key, box, torch.ones(1, 1))
        cache.look_up("a", box)
    assert [bool(cache.look_up(key, box)[1]) for key in "abc"] == [False, True, False]
    assert len(cache) == 2
