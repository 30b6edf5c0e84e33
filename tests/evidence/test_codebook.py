import math

import pytest
import torch

from plpi_ext.core.barcodes import BASES, to_text
from plpi_ext.core.letter_labels import LetterPseudoLabeller
from plpi_ext.evidence import build_evidence, consult_on_letters


def settle(teacher, barcodes, confident=1.0, **settings):
    evidence = build_evidence(dict(type="CodebookEvidence", barcodes=barcodes, **settings))
    evidence.prepare(BASES, torch.device("cpu"))
    labeller, boxes = LetterPseudoLabeller(confident), torch.zeros(len(teacher), 4)
    labels = consult_on_letters(evidence, labeller, teacher, boxes, torch.zeros(1, 1, 1))
    spelt = to_text(labels.long().argmax(-1))
    return [text if known.any() else None for text, known in zip(spelt, labels, strict=True)]


def reading(text, *sureness):
    rows = [
        [p if b == c else (1 - p) / 3 for b in BASES] for c, p in zip(text, sureness, strict=True)
    ]
    return torch.tensor([rows])


def test_an_unsure_letter_takes_the_codebooks_value():
    assert settle(reading("ACGA", 0.9, 0.9, 0.9, 0.4), ["ACGT", "TTTT"]) == ["ACGT"]


def test_a_confident_letter_stays_even_if_no_barcode_is_left():
    teacher = reading("ACGA", 0.99, 0.99, 0.99, 0.75)
    assert settle(teacher, ["ACGT"], confident=0.9) == ["ACGT"]
    assert settle(teacher, ["ACGT"], confident=0.7) == [None]


def test_flat_letters_and_ties_are_background():
    assert settle(torch.full((1, 4, 4), 0.25), ["ACGT"]) == [None]
    assert settle(reading("ACGA", 0.9, 0.9, 0.9, 0.25), ["ACGT", "ACGC", "ACGG"]) == [None]


def test_debris_is_not_taken_for_the_nearest_barcode():
    debris, others = reading("TTTTTT", *[0.8] * 6), ["ACGTAC", "CCGGAA"]
    assert settle(debris, ["TTTGTT", *others]) == [None]
    assert settle(debris, ["TTTTTT", *others, "AACCGG", "GATTAC"]) == [None]


@pytest.mark.parametrize("confident", [0.7, 1.0])
def test_it_is_the_papers_rule(confident):
    barcodes = sorted(set(to_text(torch.randint(4, (60, 5)))))
    teacher = (2 * torch.randn(200, 5, 4)).softmax(-1)
    expected = []
    for read in teacher.tolist():
        chances = {
            barcode: math.prod(row[BASES.index(c)] for row, c in zip(read, barcode, strict=True))
            for barcode in barcodes
            if all(
                max(row) <= confident or row[BASES.index(c)] == max(row)
                for row, c in zip(read, barcode, strict=True)
            )
        }
        best = max(chances, key=chances.get, default=None)
        debris = 0.25 * len(barcodes) * sum(map(math.prod, zip(*read, strict=True)))
        clear = best and chances[best] > max(
            len(barcodes) / 3 / 4**5, (sum(chances.values()) + debris) / 2
        )
        expected.append(best if clear else None)
    assert 20 < sum(map(bool, expected)) < 200
    assert settle(teacher, barcodes, confident, min_letter=0.2) == expected
