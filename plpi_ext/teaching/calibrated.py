"""Pseudo-labels from a teacher and evidence that are both weighed by measurement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import nms

from plpi_ext.core import calibration
from plpi_ext.core.boxes import has_area, iou, project, sides
from plpi_ext.core.calibration import Pooling
from plpi_ext.core.placement import MOVABLE_IOU
from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.core.ranks import from_first_rank
from plpi_ext.core.statistics import count_correct, covered_class
from plpi_ext.evidence import Example
from plpi_ext.teaching.hearing import Hearing, hear
from plpi_ext.teaching.labelling import Labelling
from plpi_ext.teaching.material import Detections, Material, sample_of

CLASS_BOXES, BOXES_OF_AN_IMAGE = 1000, 8
LABELLED_SAMPLE, UNLABELLED_SAMPLE = 48, 96
FIRST_INTERVAL, LONGEST_INTERVAL = 100, 2000
RIVALS = 2  # classes that share an object's score; the sum of all would drown it in noise
TRUST = 0.75  # in evidence on classes, which is weighed on true boxes and hears loose ones
MOST_SHIFT = 2.0  # so that unlabelled images without objects get none forced on them
USUAL_SLIPS, NOVICE_SLIPS = 0.05, 0.4  # keep a sure teacher open to correction
LOOSENESS, LEAST_MOVE, FEW_IMAGES = 0.12, 0.25, 40


@dataclass(frozen=True)
class Fit:
    """All that is measured anew as the teacher changes.

    Attributes:
        teacher: Weighs the teacher's score for whether a box is a well-placed object.
        cheap: Weighs the sources that hear every candidate, for the same.
        shift: Added to the log odds, so that unlabelled images hold about as many objects.
        moves: (S,) the share of each source's moves that is applied.
        costly: Weighs the sources that hear only the shortlist.
        thresholds: (K,) the belief that each class needs.
    """

    teacher: Pooling
    cheap: Pooling
    shift: float
    moves: Tensor
    costly: Pooling
    thresholds: Tensor


def _teacher_says(pseudo: PseudoLabels) -> Tensor:
    """(1, N, 2), shaped like `Hearing.on_objects`."""
    best = pseudo.teacher_scores.sort(dim=1).values[:, -RIVALS:]
    return pad((1 - (1 - best).prod(dim=1)).logit(1e-3)[None, :, None], (1, 0))


def _odds(pooling: Pooling, scores: Tensor) -> Tensor:
    return pooling.log_ratios(scores).diff(dim=1)[:, 0]


def _image_numbers(parts: Sequence[Tensor]) -> Tensor:
    return torch.repeat_interleave(torch.tensor([len(part) for part in parts], dtype=torch.long))


def _hits(heard: Sequence[Hearing], examples: Sequence[Example]) -> list[Tensor]:
    return [
        (covered_class(part.pseudo.boxes, (example.boxes, example.labels)) >= 0).long()
        for part, example in zip(heard, examples, strict=True)
    ]


def _weigh_on_objects(heard: Sequence[Hearing], hits: Sequence[Tensor], others: Tensor) -> Pooling:
    """Weigh all sources but the `others` (S,)."""
    scores = torch.cat([part.on_objects for part in heard], dim=1)
    return calibration.fit_helpful(scores, torch.cat(list(hits)), _image_numbers(hits), others)


def _best_shares(heard: Sequence[Hearing], truth: Sequence[Tensor]) -> Tensor:
    """(S,), for boxes that each have their true box beside them."""
    boxes, images = torch.cat([part.pseudo.boxes for part in heard]), _image_numbers(truth)
    moved, true = torch.cat([part.better_boxes for part in heard], dim=1), torch.cat(list(truth))
    return torch.tensor([calibration.best_share(boxes, one, true, images) for one in moved])


class CalibratedLabelling(Labelling):
    """Cheap sources hear every candidate. Costly ones hear the shortlist that this leaves.

    Nothing fitted is stored: it follows from the teacher and the images, also after resuming.
    """

    fit: Fit

    def prepare(self, material: Material, device: torch.device, log: Callable[[str], None]) -> None:
        super().prepare(material, device, log)
        self._costly = torch.tensor([source.costly for source in self.sources])
        self._steps = self._due = 0
        self._said = ""
        self._inexperience = FEW_IMAGES / (FEW_IMAGES + len(material.labelled))
        self.classes, self._can_move = from_first_rank(self._test_on_true_boxes)

    def _test_on_true_boxes(self) -> tuple[Pooling, Tensor]:
        """Weigh the sources on classes, and mark those (S,) that mend loosened boxes."""
        named, loose, labels = [], [], list[Tensor]()
        classes, noise = len(self.material.class_names), torch.Generator().manual_seed(0)
        for example in self.examples:
            if len(example.boxes) and sum(len(part) for part in labels) < CLASS_BOXES:
                chosen = sample_of(range(len(example.boxes)), BOXES_OF_AN_IMAGE)
                boxes, image = example.boxes[chosen], example.image
                moves = LOOSENESS * sides(boxes) * torch.randn(len(boxes), 4, generator=noise)
                loosened = project(boxes + moves, torch.eye(3), image.shape[1:])
                exact, shaken = (
                    Hearing.of_boxes(example.key, image, part, classes, len(self.sources))
                    for part in (boxes, loosened)
                )
                named += hear(self.sources, torch.ones_like(self._costly), [exact])
                loose.append((*hear(self.sources, ~self._costly, [shaken]), boxes))
                labels.append(example.labels[chosen])
        scores = torch.cat([part.on_classes for part in named], dim=1)
        pooling = calibration.fit_helpful(scores, torch.cat(labels), _image_numbers(labels))
        return pooling, _best_shares(*zip(*loose, strict=True)) >= 0.5

    def follow_teacher(self) -> None:
        if self._steps == self._due:
            self.fit = from_first_rank(self._refit)
            self._due += min(max(self._steps, FIRST_INTERVAL), LONGEST_INTERVAL)
            if self._said != (said := self.describe()):
                self.log(said)
            self._said = said
        self._steps += 1

    def describe(self) -> str:
        if not self._due:
            return "The evidence has not been weighed yet."
        lines = []
        for index, source in enumerate(self.sources):
            weights = {
                "classes": self.classes.weights[index],
                "objects": (self.fit.cheap.weights + self.fit.costly.weights)[index],
                "placement": self.fit.moves[index],
            }
            uses = ", ".join(f"{use} {weight:.2f}" for use, weight in weights.items() if weight)
            idle = "does not help on the labelled images, and gets no weight"
            lines.append(f"{type(source).__name__} {f'has weight on {uses}' if uses else idle}.")
        return " ".join(lines)

    def label(self, found: Sequence[Detections]) -> list[PseudoLabels]:
        fit = self.fit
        useful = self.classes.weights + fit.cheap.weights + fit.moves > 0
        heard = hear(self.sources, useful & ~self._costly, self._candidates(found))
        return [
            self.labeller.select(part, fit.thresholds).to(given.boxes.device)
            for part, given in zip(self._second_hearing(heard, fit), found, strict=True)
        ]

    def _second_hearing(self, heard: Sequence[Hearing], fit: Fit) -> list[PseudoLabels]:
        """The classified shortlists. A box that no answer could get accepted costs nothing."""
        listed = [self._shortlist(part, fit) for part in heard]
        least = 0 if fit.costly.weights.any() else self.labeller.least_belief
        rows = [self._first_odds(part, fit).sigmoid() >= least for part in listed]
        useful = self._costly & (self.classes.weights + fit.costly.weights > 0)
        return [self._classify(part, fit) for part in hear(self.sources, useful, listed, rows)]

    def _candidates(self, found: Sequence[Detections]) -> list[Hearing]:
        return [
            Hearing.opened(
                part.key,
                part.image,
                self.labeller.propose(part.boxes.cpu(), part.scores.cpu(), part.labels.cpu()),
                len(self.sources),
            )
            for part in found
        ]

    def _first_odds(self, heard: Hearing, fit: Fit) -> Tensor:
        teacher = _odds(fit.teacher, _teacher_says(heard.pseudo))
        return teacher + _odds(fit.cheap, heard.on_objects) + fit.shift

    def _shortlist(self, heard: Hearing, fit: Fit) -> Hearing:
        boxes = heard.pseudo.boxes
        shares = fit.moves / fit.moves.sum().clamp_min(1)
        moved = boxes + torch.einsum("s,snc->nc", shares, heard.better_boxes - boxes)
        boxes = torch.where(has_area(moved)[:, None], moved, boxes)
        heard = replace(heard, pseudo=replace(heard.pseudo, boxes=boxes, placed=bool(shares.any())))
        return heard[self.labeller.shortlist(boxes, self._first_odds(heard, fit))]

    def _classify(self, listed: Hearing, fit: Fit) -> PseudoLabels:
        odds = self._first_odds(listed, fit) + _odds(fit.costly, listed.on_objects)
        ratios = TRUST * self.classes.log_ratios(listed.on_classes)
        slips = USUAL_SLIPS + NOVICE_SLIPS * self._inexperience * bool(self.classes.weights.any())
        classified: PseudoLabels = self.labeller.classify(listed.pseudo, odds, ratios, slips)
        return classified

    def _first_hearing(self, paths: Sequence[str]) -> list[Hearing]:
        found = filter(None, map(self.material.detect, paths))
        return [hear(self.sources, ~self._costly, self._candidates([part]))[0] for part in found]

    def _refit(self) -> Fit:
        examples = sample_of(self.examples, LABELLED_SAMPLE)
        known = self._first_hearing([example.key for example in examples])
        paths = sample_of(self.material.unlabelled, self.material.affordable(UNLABELLED_SAMPLE))
        new = self._first_hearing(paths) or known
        fit = self._fit_first_odds(examples, known, new)

        # The teacher is too sure of its own training images for their shortlist to be typical.
        widely = replace(fit, shift=fit.shift + 1)
        listed = hear(self.sources, self._costly, [self._shortlist(part, widely) for part in known])
        fit = replace(fit, costly=_weigh_on_objects(listed, _hits(listed, examples), ~self._costly))
        classified = self._second_hearing(new, fit)
        thresholds = calibration.precision_thresholds(
            torch.cat([part.scores for part in classified]),
            torch.cat([part.labels for part in classified]),
            len(self.material.class_names),
            self.labeller.precision,
        )
        return replace(fit, thresholds=thresholds)

    def _fit_first_odds(
        self, examples: Sequence[Example], known: Sequence[Hearing], new: Sequence[Hearing]
    ) -> Fit:
        """Each voice is fitted alone: together, a teacher that knows these images would win."""
        hits = _hits(known, examples)
        said = torch.cat([_teacher_says(part.pseudo) for part in known], dim=1)
        teacher = calibration.fit_pooling(said, torch.cat(hits), torch.tensor([True]))
        cheap = _weigh_on_objects(known, hits, self._costly)
        prior, moves = float(teacher.log_prior.diff()), self._share_of_moves(examples, known)
        fit = Fit(teacher, cheap, prior, moves, cheap, torch.empty(0))

        listed = [self._shortlist(part, fit) for part in known]
        expected = len(new) * self._hits_in_an_image(examples, listed)
        widest = replace(fit, shift=prior + MOST_SHIFT)
        odds = torch.cat([self._first_odds(self._shortlist(part, widest), fit) for part in new])
        shift = calibration.shift_to_count(odds, expected, MOST_SHIFT, self.labeller.unsure)
        return replace(fit, shift=prior + shift)

    def _share_of_moves(self, examples: Sequence[Example], known: Sequence[Hearing]) -> Tensor:
        """(S,). The fewer the labelled images, the less the teacher's fit to them means."""
        nearest, truth = [], []
        for part, example in zip(known, examples, strict=True):
            kept = nms(part.pseudo.boxes, part.pseudo.scores, self.labeller.max_overlap)
            if len(kept) and len(example.boxes):
                overlap, found = iou(example.boxes, part.pseudo.boxes[kept]).max(dim=1)
                nearest.append(part[kept[found[overlap > MOVABLE_IOU]]])
                truth.append(example.boxes[overlap > MOVABLE_IOU])
        measured = _best_shares(nearest, truth) if truth else 1.0
        shares = self._can_move * (self._inexperience + (1 - self._inexperience) * measured)
        return shares * (shares >= LEAST_MOVE)

    def _hits_in_an_image(self, examples: Sequence[Example], known: Sequence[Hearing]) -> float:
        """How many objects the shortlist of an unlabelled image should cover."""
        found = sum(
            count_correct(part.pseudo.boxes, part.pseudo.labels * 0, (e.boxes, e.labels * 0))
            for part, e in zip(known, examples, strict=True)
        )
        recall = found / max(1, sum(len(example.boxes) for example in examples))
        everything = self.material.labelled
        usual = sum(len(example.boxes) for example in everything) / len(everything)
        return recall * usual
