"""Evidence from the codebook: a spot's letters must spell one of its barcodes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from plpi_ext.core.barcodes import BASES, CodeSearch, to_letters
from plpi_ext.errors import InputError
from plpi_ext.evidence.base import Evidence, Query, register_evidence

MEMORY = 0.99  # how much of the barcodes' counts outlasts a query


@register_evidence
class CodebookEvidence(Evidence):
    """Backs the likeliest barcode among those that the allowed letters can spell.

    A query has a row for each spot and cycle, with a spot's cycles next to each other. Barcodes
    that were backed lately count as likelier, or an abundant one would leak into its neighbours.

    Args:
        barcodes: Upper case and of one length. `SequencingRunner` fills them in.
        min_letter: Background wins if the geometric mean of the teacher's probabilities for the
            barcode's letters is below this, or if other barcodes and debris are likelier.
    """

    def __init__(self, barcodes: Sequence[str], min_letter: float = 0.4) -> None:
        if not 0 < min_letter < 1:
            raise InputError(f"min_letter must be between 0 and 1, not {min_letter}")
        self._letters = to_letters(barcodes)
        cycles = self._letters.shape[1]
        # With few cycles or many barcodes, random letters come near some barcode by chance.
        chance = max(16, len(barcodes) / 3) / len(BASES) ** cycles
        self._floor = math.log(max(min_letter**cycles, chance))

    def prepare(self, class_names: Sequence[str], device: torch.device) -> None:
        if tuple(class_names) != tuple(BASES):
            raise InputError(f"CodebookEvidence needs the classes {', '.join(BASES)}")
        self._search = CodeSearch(self._letters.to(device))
        self._seen = torch.zeros(len(self._letters), device=device)

    def log_likelihoods(self, queries: Sequence[Query]) -> list[Tensor]:
        return [self._answer(query) for query in queries]

    def _answer(self, query: Query) -> Tensor:
        assert query.scores is not None
        cycles = self._letters.shape[1]
        log_probs = query.scores.view(-1, cycles, len(BASES)).clamp_min(1e-30).log()
        possible = log_probs.masked_fill(~query.allowed.view(log_probs.shape), -torch.inf)
        index, score, others = self._search.best(possible)
        others = torch.logaddexp(others, self._search.debris(log_probs, spare_barcodes=False))
        odds = (score - self._search.log_prior[index] - self._floor).minimum(score - others)
        self._seen.mul_(MEMORY).index_add_(0, index, (odds > 0).float())
        self._search.expect(self._seen)
        chosen = one_hot(self._search.letters[index], len(BASES)).bool()
        # The teacher's own letter is divided out, since fusion multiplies it back in.
        letters = (odds[:, None, None] - log_probs).masked_fill(~chosen, -torch.inf)
        return pad(letters, (0, 1)).flatten(0, 1)
