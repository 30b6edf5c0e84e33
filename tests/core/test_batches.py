from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.batches import mixed_batches
from plpi_ext.errors import InputError

# Three labelled images of one shape; unlabelled ones of two.
SOURCES = [[np.arange(3)], [np.arange(3, 11), np.arange(11, 19)]]


def take(count, sources=SOURCES, batch_size=5, **options):
    return list(islice(mixed_batches(sources, batch_size, (1, 4), seed=3, **options), count))


def test_a_shape_that_no_labelled_image_has_is_still_batched():
    batches = take(40)
    assert {index for batch in batches for index in batch} == set(range(19))
    for labelled, *unlabelled in batches:
        assert labelled < 3 <= min(unlabelled)
        assert len({index < 11 for index in unlabelled}) == 1


@given(st.integers(0, 40), st.booleans())
def test_resuming_continues_the_same_order(start, random_mix):
    assert (
        take(5, start=start, random_mix=random_mix) == take(45, random_mix=random_mix)[start:][:5]
    )


def test_ranks_share_out_a_pass():
    sources = [[np.arange(4)], [np.arange(4, 20)]]
    dealt = [take(2, sources, rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(np.ravel(dealt)) == list(range(20))


def test_random_mix_has_psecos_mean():
    labelled = [sum(index < 3 for index in batch) for batch in take(3000, random_mix=True)]
    assert np.mean(labelled) == pytest.approx(1.33, abs=0.04)
    assert min(labelled) == 1 and max(labelled) <= 4


def test_a_batch_of_one_cannot_mix():
    with pytest.raises(InputError, match="batch_size=1"):
        take(1, batch_size=1)
