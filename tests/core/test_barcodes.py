import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.barcodes import CodeSearch, to_letters, to_numbers, to_text


@given(
    st.integers(3, 30).flatmap(
        lambda n: st.lists(st.text("ACGT", min_size=n, max_size=n), min_size=1, unique=True)
    )
)
def test_barcodes_survive_as_letters_and_differ_as_numbers(barcodes):
    letters = to_letters(barcodes)
    assert to_text(letters) == barcodes
    assert len(to_numbers(letters).unique()) == len(barcodes)


@pytest.mark.parametrize(("cycles", "barcodes"), [(4, 1), (4, 50), (9, 200), (20, 100_000)])
def test_the_search_is_exact(cycles, barcodes):
    codes = torch.randint(4, (barcodes, cycles)).unique(dim=0)
    log_probs = (2 * torch.randn(40, cycles, 4)).log_softmax(-1)
    search = CodeSearch(codes)
    search.expect(torch.randint(9, (len(codes),)).float())
    slow = torch.stack([read[range(cycles), codes].sum(1) for read in log_probs]) + search.log_prior
    index, best, others = search.best(log_probs)
    assert index.tolist() == slow.argmax(1).tolist()
    torch.testing.assert_close(best, slow.amax(1))
    torch.testing.assert_close(torch.logaddexp(best, others), slow.logsumexp(1))


def test_an_unseen_barcode_keeps_a_share_of_the_prior():
    search = CodeSearch(to_letters(["AAAC", "CCCA"]))
    search.expect(torch.tensor([1e6, 0]))
    assert search.log_prior.exp().sum() == pytest.approx(1)
    assert search.log_prior[1] >= math.log(0.125)


def test_no_reads_and_impossible_letters():
    search = CodeSearch(to_letters(["ACGT", "TTTT"]))
    assert search.best(torch.zeros(0, 4, 4))[0].shape == (0,)
    index, best, others = search.best(torch.eye(4)[None].log())
    assert index == 0 and best.isfinite() and others < best - 50
