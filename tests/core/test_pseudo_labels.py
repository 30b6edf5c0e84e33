import pytest
import torch
from helpers import boxes, random_boxes
from hypothesis import given
from hypothesis import strategies as st

from plpi_ext.core.pseudo_labels import BoxPseudoLabeller
from plpi_ext.core.statistics import count_correct, summarise, tally

PAPER = BoxPseudoLabeller(mediocre=0.3, top_n=2, accept=0, review_confident=False, max_nesting=1)
APART = boxes([0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10])


def propose(labeller, where, scores):
    scores = torch.as_tensor(scores)
    return labeller.propose(where, scores, scores.argmax(1))


def test_without_evidence_only_confident_boxes_are_accepted():
    pseudo = propose(PAPER, APART, [[0.4, 0.1], [0.1, 0.9], [0.2, 0.1]])
    assert torch.equal(pseudo.boxes, APART[[1, 0]])
    assert pseudo.accepted.tolist() == pseudo.confident.tolist() == [True, False]


def test_the_papers_rule_picks_among_the_top_n_and_leaves_confident_boxes():
    proposed = propose(PAPER, APART[:2], [[0.9, 0.1, 0.0], [0.4, 0.2, 0.1]])
    assert PAPER.doubted(proposed).tolist() == [False, True]
    # The products are 0.004, 0.018 and 0.09, but the third class is outside the top two.
    settled = PAPER.settle(proposed, torch.tensor([[0.01, 0.09, 0.9, 5]]).log())
    assert settled.labels.tolist() == [0, 1] and settled.accepted.all()


def test_evidence_relabels_and_rejects():
    labeller = BoxPseudoLabeller(accept=0.5)
    proposed = propose(labeller, APART, [[0.6, 0.2], [0.4, 0.2], [0.3, 0.2]])
    evidence = torch.tensor([[0.1, 0.8, 0.1], [0.8, 0.1, 0.1], [0.1, 0.1, 0.8]])
    settled = labeller.settle(proposed, evidence.log())
    assert settled.scores.tolist() == pytest.approx([16 / 24, 32 / 38, 3 / 59])
    assert settled.relabelled.tolist() == [True, False, False]
    assert settled.accepted.tolist() == [True, True, False]

    truth = (APART[:2], torch.tensor([1, 0]))
    assert summarise(tally(settled, truth) + tally(settled, truth)) == dict(
        confident=1, mediocre=2, relabelled=1, rejected=1,
        precision_before=0, recall_before=0, precision_after=1, recall_after=1,
    )  # fmt: skip
    assert not any("precision" in name for name in summarise(tally(settled, None)))


def test_mediocre_boxes_give_way_to_better_ones():
    where = boxes([0, 0, 10, 10], [0, 0, 10, 9], [2, 2, 4, 4], [20, 0, 30, 10], [20, 0, 30, 9])
    scores = [[0.9, 0], [0, 0.4], [0.4, 0], [0.35, 0], [0, 0.45]]
    assert torch.equal(propose(PAPER, where, scores).boxes, where[[0, 4, 2]])
    assert torch.equal(propose(BoxPseudoLabeller(), where, scores).boxes, where[[0, 4]])
    assert torch.equal(propose(BoxPseudoLabeller(max_mediocre=0), where, scores).boxes, where[:1])


def test_a_nested_box_stays_only_as_another_class():
    labeller = BoxPseudoLabeller()
    proposed = propose(labeller, boxes([0, 0, 10, 10], [2, 2, 4, 4]), [[0.9, 0.1], [0.3, 0.4]])
    for inner, accepted in (([0, 9.0, 0], True), ([9.0, 0, 0], False)):
        settled = labeller.settle(proposed, torch.tensor([[0, 0, 0], inner]))
        assert settled.accepted.tolist() == [True, accepted]


def test_an_object_detected_as_two_classes_becomes_one_box():
    labeller = BoxPseudoLabeller()
    proposed = propose(labeller, APART[[0, 0]], [[0.7, 0.6], [0.6, 0.8]])
    settled = labeller.settle(proposed, torch.tensor([[9.0, 0, 0]] * 2))
    assert settled.labels[settled.accepted].tolist() == [0]


@given(st.integers(0, 10**6), st.integers(0, 12), st.integers(1, 5))
def test_flat_evidence_and_class_order(seed, count, classes):
    torch.manual_seed(seed)
    labeller, order = BoxPseudoLabeller(), torch.randperm(classes)
    where, scores = random_boxes(count, 200), torch.rand(count, classes) * 0.7
    proposed = propose(labeller, where, scores)
    evidence = torch.randn(len(proposed.boxes), classes + 1)
    flat = labeller.settle(proposed, evidence * 0)
    assert torch.equal(flat.labels, proposed.labels) and not flat.accepted[~flat.confident].any()
    torch.testing.assert_close(flat.scores, proposed.scores)

    settled = labeller.settle(proposed, evidence)
    shuffled = labeller.settle(
        propose(labeller, where, scores[:, order]), evidence[:, [*order.tolist(), classes]]
    )
    assert torch.equal(order[shuffled.labels], settled.labels)
    assert torch.equal(shuffled.accepted, settled.accepted)


def test_an_object_counts_once():
    assert count_correct(APART[[0, 0]], torch.tensor([1, 1]), (APART[:1], torch.tensor([1]))) == 1
