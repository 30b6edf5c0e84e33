import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from plpi_ext.core import decoys
from plpi_ext.core.barcodes import CodeSearch, to_text


@given(st.integers(3, 30), st.integers(1, 40), st.integers(0, 9))
def test_decoys_are_unused_different_and_not_of_one_letter(cycles, count, seed):
    codes = torch.randint(4, (20, cycles)).unique(dim=0)
    drawn = to_text(decoys.draw_decoys(codes, count, seed))
    assert len(set(drawn)) == len(drawn) == count
    assert not set(drawn) & set(to_text(codes))
    assert all(len(set(decoy)) > 1 for decoy in drawn)


@pytest.mark.parametrize(("cycles", "barcodes"), [(4, 40), (7, 300)])
def test_the_estimate_is_near_the_true_rate_of_an_overconfident_reader(cycles, barcodes):
    codes = torch.randint(4, (barcodes, cycles)).unique(dim=0)
    truth = torch.randint(len(codes), (6000,))
    real = torch.arange(6000) < 4000
    signal = 2.5 * one_hot(codes[truth], 4) * real[:, None, None]
    log_probs = (5 * (signal + torch.randn(6000, cycles, 4))).log_softmax(-1)
    matches = decoys.match(CodeSearch(codes), log_probs, torch.ones(6000))
    unused = CodeSearch(decoys.draw_decoys(codes, 4000, 0))
    unused.log_prior.fill_(-torch.tensor(len(codes)).log())
    _, _, hits = decoys.decoy_hits(unused, log_probs, matches.total)
    confidence, fdr = decoys.calibrate(matches.score, hits, len(codes) / len(unused.letters))
    wrong, kept = ((matches.index != truth) | ~real).float(), fdr < 1
    estimates = [fdr[kept].max().item(), 1 - confidence[kept].mean().item()]
    assert wrong[kept].mean() > 0.02
    assert estimates == pytest.approx([wrong[kept].mean().item()] * 2, rel=0.3)
    order = matches.score.argsort()
    assert (confidence[order].diff() >= 0).all() and (fdr[order].diff() <= 0).all()
