"""Pseudo-labels for pixels: confident ones by thresholds, and ambiguous ones by PU learning."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields

import torch
from torch import Tensor

from plpi_ext.core.class_prior import Area
from plpi_ext.core.nnpu import NNPU, at_most
from plpi_ext.core.pixel_classes import FULL_HEAT, IGNORE
from plpi_ext.core.tiling import Tile
from plpi_ext.errors import InputError

FEWEST_EXAMPLES = 16
KEPT_FEATURES = 2**28  # values of one image; ambiguous pixels past that stay ignored
Examples = Mapping[int, Tensor]  # features (N, F) of each foreground class


@dataclass(frozen=True)
class Ambiguous:
    """N pixels that no threshold settles.

    Attributes:
        places: (N,) indices into the flattened image.
        features: (N, F) what enters the network's classifier.
        candidate: (N,) the likeliest foreground class.
        rival: (N,) the likeliest other class, which a negative gets.
        probability: (N,) the candidate's.
    """

    places: Tensor
    features: Tensor
    candidate: Tensor
    rival: Tensor
    probability: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Ambiguous"]) -> "Ambiguous":
        return cls(*(torch.cat([getattr(p, column.name) for p in parts]) for column in fields(cls)))

    def __getitem__(self, rows: Tensor) -> "Ambiguous":
        return Ambiguous(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __len__(self) -> int:
        return len(self.places)

    def sample(self, count: int | None) -> "Ambiguous":
        return self[at_most(torch.arange(len(self), device=self.places.device), count)]


@dataclass(frozen=True)
class Proposal:
    """Confident `labels` (*S), the pixels left over, and examples of the confident foreground."""

    labels: Tensor
    ambiguous: Ambiguous
    examples: Examples


@dataclass(frozen=True)
class Rule:
    """Scores below `low` are negatives, and above `high` positives."""

    weights: Tensor | None  # (F,); None ranks by the network's probability
    low: float = -torch.inf
    high: float = torch.inf

    def scores(self, pixels: Ambiguous) -> Tensor:
        if self.weights is None:
            return pixels.probability
        return torch.cat([part.float() @ self.weights for part in pixels.features.split(2**16)])


def pooled_examples(parts: Iterable[Examples], count: int | None) -> Examples:
    """At most `count` of each class from each part."""
    found: dict[int, list[Tensor]] = {}
    for part in parts:
        for number, features in part.items():
            found.setdefault(number, []).append(at_most(features, count))
    return {number: torch.cat(features) for number, features in found.items()}


def _thinned(mask: Tensor, count: int | None) -> Tensor:
    kept = torch.zeros_like(mask)
    kept[at_most(mask.nonzero(), count).unbind(1)] = True
    return kept


def examples_in(tile: Tile, labels: Tensor, count: int | None) -> Examples:
    """Features of at most `count` pixels of each foreground class in `labels` (*T)."""
    numbers = set(labels.unique().tolist()) - {0, IGNORE}
    return {number: tile.features(_thinned(labels == number, count)) for number in numbers}


@dataclass(frozen=True)
class PixelLabeller:
    """Thresholds an image (`propose`), ranks what is left (`learn`), and selects (`settle`).

    Attributes:
        positive: A foreground class above this probability is confident.
        negative: A pixel is confident background if all foreground together is below this.
        select: What ranks the ambiguous pixels: "pu", "confidence", or "none" to ignore them all.
        negatives: The share of the ambiguous pixels that becomes negative.
        positives: The share that becomes positive.
        prior: The positive share of the ambiguous pixels. "estimated" takes their mean
            probability, corrected by `Area.prior`, and counts the two shares above within the
            expected negatives and positives. "paper" takes the positives' share of all examples.
        heatmap: Labels are levels of heat, and a positive keeps the network's.
    """

    positive: float = 0.9
    negative: float = 0.1
    select: str = "pu"
    negatives: float = 0.8
    positives: float = 0.5
    prior: str = "estimated"
    heatmap: bool = False
    nnpu: NNPU = field(default_factory=NNPU)

    def __post_init__(self) -> None:
        if not 0 <= self.negative <= self.positive <= 1:
            raise InputError(f"pseudo-labels need 0 <= {self.negative=} <= {self.positive=} <= 1")
        if self.select not in ("pu", "confidence", "none"):
            raise InputError(f"select is {self.select!r}; use pu, confidence or none")
        if self.prior not in ("estimated", "paper"):
            raise InputError(f"prior is {self.prior!r}; use estimated or paper")
        shares = (self.negatives, self.positives)
        if min(shares) < 0 or (max if self.prior == "estimated" else sum)(shares) > 1:
            raise InputError(f"negatives and positives must be shares that fit, but are {shares}")

    def _positive_labels(self, candidate: Tensor, probability: Tensor) -> Tensor:
        if self.heatmap:
            return (probability * FULL_HEAT).round().byte()
        return candidate.byte()

    def propose(self, tiles: Iterable[Tile], shape: Sequence[int]) -> Proposal:
        """Threshold one image. Only its ambiguous pixels' features are kept."""
        labels = torch.empty(tuple(shape), dtype=torch.uint8)
        strides = torch.tensor(labels.stride())
        parts, examples = [], []
        for tile in tiles:
            probabilities = tile.logits().softmax(0)
            best, candidate = probabilities[1:].max(0)
            candidate, found = candidate + 1, best > self.positive
            doubted = ~found & (probabilities[0] <= 1 - self.negative)
            settled = torch.where(found, self._positive_labels(candidate, best), doubted * IGNORE)
            labels[tile.box] = settled.byte().cpu()
            room = KEPT_FEATURES // tile.maps[-1].shape[1] * doubted.numel() // labels.numel()
            doubted = _thinned(doubted, 0 if self.select == "none" else room)
            corner = torch.tensor([side.start for side in tile.box])
            places = ((doubted.nonzero().cpu() + corner) * strides).sum(1).to(best.device)
            others = probabilities[:, doubted].scatter(0, candidate[doubted][None], -1)
            rival = others.max(0).indices.byte()
            features = tile.features(doubted).half() if self.select == "pu" else rival[:, None]
            parts.append(
                Ambiguous(places, features, candidate[doubted].byte(), rival, best[doubted])
            )
            if self.select == "pu":
                examples.append(examples_in(tile, candidate * found, self.nnpu.examples))
        return Proposal(labels, Ambiguous.joined(parts), pooled_examples(examples, None))

    def learn(
        self, proposal: Proposal, classifier: Tensor, areas: Mapping[int, Area] | None = None
    ) -> dict[int, Rule]:
        """A rule for each class with enough pixels.

        `classifier` (K, F) is the network's, and `areas` are those of the labelled images.
        """
        rules, ambiguous, examples = {}, proposal.ambiguous, proposal.examples
        for number in ambiguous.candidate.unique().tolist():
            pixels, known = ambiguous[ambiguous.candidate == number], examples.get(number, ())
            if min(len(pixels), len(known if self.select == "pu" else pixels)) < FEWEST_EXAMPLES:
                continue
            if self.prior == "paper":
                prior = len(known) / (len(known) + len(pixels))
                low, high = self.negatives, self.positives
            else:
                prior = float(pixels.probability.mean())
                if areas and number in areas:
                    counts = int((proposal.labels == number).count_nonzero()), len(pixels)
                    prior = areas[number].prior(
                        prior, *(n / proposal.labels.numel() for n in counts)
                    )
                low, high = self.negatives * (1 - prior), self.positives * prior
            weights = None
            if self.select == "pu":
                rivals = pixels.rival.bincount(minlength=len(classifier)) / len(pixels)
                start = classifier[number] - rivals @ classifier
                weights = self.nnpu.fit(examples[number], pixels.features, prior, start)
            ranked = Rule(weights).scores(pixels).sort().values
            below, above = (min(int(share * len(ranked)), len(ranked) - 1) for share in (low, high))
            rules[number] = Rule(weights, float(ranked[below]), float(ranked[-1 - above]))
        return rules

    def settle(self, proposal: Proposal, rules: Mapping[int, Rule]) -> Tensor:
        """The confident labels (*S), and those that the rules select."""
        labels = proposal.labels.clone()
        for number, rule in rules.items():
            pixels = proposal.ambiguous[proposal.ambiguous.candidate == number]
            scores = rule.scores(pixels)
            negative, positive = scores < rule.low, scores > rule.high
            found = self._positive_labels(pixels.candidate, pixels.probability)
            labels.view(-1)[pixels.places[negative].cpu()] = pixels.rival[negative].cpu()
            labels.view(-1)[pixels.places[positive].cpu()] = found[positive].cpu()
        return labels
