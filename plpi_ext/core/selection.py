"""Choosing pseudo-boxes by their estimated precision."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torchvision.ops import nms

from plpi_ext.core.boxes import nesting
from plpi_ext.core.fusion import fuse
from plpi_ext.core.pseudo_labels import BoxPseudoLabeller, PseudoLabels, nested_in_better
from plpi_ext.errors import InputError

CANDIDATE_OVERLAP = 0.7  # looser than the final NMS, so that the evidence has a choice
NESTED_PENALTY = 2.0  # in log odds
SHARPENING = 2  # or the many classes that a teacher barely scores would outweigh its choice
LEAST_BELIEF = 0.4


@dataclass(frozen=True)
class CalibratedLabeller:
    """The rule for calibrated beliefs: `propose`, `shortlist`, `classify` and `select`.

    Attributes:
        precision: The share of each class's pseudo-boxes that should be right.
        unsure: A box that is an object with this probability, but is not accepted, is ignored.
        confident: Boxes that the teacher scores above this are always candidates.
        mediocre: The lowest score of any other candidate.
        max_mediocre: The most of those in an image.
        max_overlap: A box that overlaps a likelier one by a larger IoU is dropped.
        max_nesting: One that is nested with a likelier one of its class by more is doubted.
    """

    precision: float = 0.8
    unsure: float = 0.2
    confident: float = 0.5
    mediocre: float = 0.02
    max_mediocre: int = 24
    max_overlap: float = 0.5
    max_nesting: float = 0.7

    def __post_init__(self) -> None:
        self._proposer()
        for name in ("precision", "unsure", "max_overlap", "max_nesting"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {getattr(self, name)}")

    @property
    def least_belief(self) -> float:
        """No box is accepted below this, however sure the others of its class are."""
        return min(LEAST_BELIEF, self.precision)

    def _proposer(self) -> BoxPseudoLabeller:
        return BoxPseudoLabeller(
            self.confident,
            self.mediocre,
            max_overlap=CANDIDATE_OVERLAP,
            max_nesting=1,
            max_mediocre=self.max_mediocre,
        )

    def propose(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> PseudoLabels:
        """The candidates among detections, as in `BoxPseudoLabeller.propose`."""
        return self._proposer().propose(boxes, scores, labels)

    def shortlist(self, boxes: Tensor, odds: Tensor) -> Tensor:
        """Indices (M,), best first, of the boxes (N, 4) whose log `odds` (N,) merit a verdict."""
        kept: Tensor = nms(boxes, odds, self.max_overlap)
        return kept[odds[kept].sigmoid() >= self.unsure]

    def classify(
        self, listed: PseudoLabels, odds: Tensor, log_ratios: Tensor, slips: float = 0.0
    ) -> PseudoLabels:
        """Fuse classes with the evidence (N, K). A score becomes the belief in box and class.

        `slips` is the share of boxes on which the teacher's class means nothing, however sure.
        """
        teacher = torch.nn.functional.normalize(listed.teacher_scores**SHARPENING, p=1, dim=1)
        teacher = teacher * (1 - slips) + slips / teacher.shape[1]
        in_class, labels = fuse(teacher, log_ratios).max(dim=1)
        nested = nested_in_better(listed.boxes, labels, self.max_nesting)
        beliefs = (odds - NESTED_PENALTY * nested).sigmoid() * in_class.exp()
        return replace(listed, labels=labels, scores=beliefs)

    def select(self, classified: PseudoLabels, thresholds: Tensor) -> PseudoLabels:
        """Accept by each class's threshold (K,). Ignore the rest, bar parts of accepted boxes."""
        least = thresholds[classified.labels].clamp_min(self.least_belief)
        accepted, boxes = classified.scores >= least, classified.boxes
        covered = (nesting(boxes, boxes[accepted]) > self.max_nesting).any(dim=1)
        return replace(classified, accepted=accepted, ignored=~accepted & ~covered)
