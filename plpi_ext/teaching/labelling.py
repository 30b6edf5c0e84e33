"""From a teacher's detections to pseudo-labels by fixed thresholds, as in the papers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from plpi_ext.core.pseudo_labels import PseudoLabels
from plpi_ext.evidence import Evidence, consult
from plpi_ext.teaching.material import Detections, Material, covering_classes

MAX_EXAMPLES = 1000


class Labelling:
    """Every adapter labels through this, so equal detections give equal pseudo-labels."""

    def __init__(self, labeller: Any, sources: Sequence[Evidence]) -> None:
        self.labeller, self.sources = labeller, list(sources)

    def prepare(self, material: Material, device: torch.device, log: Callable[[str], None]) -> None:
        """Load and fit the evidence, before training starts."""
        self.material, self.log = material, log
        most = material.affordable(MAX_EXAMPLES)
        self.examples = covering_classes(material.labelled, most) if self.sources else []
        for source in self.sources:
            source.cache_folder = material.cache_folder
            source.prepare(material.class_names, device)
        for source in self.sources:
            source.fit(self.examples)

    def follow_teacher(self) -> None:
        """Called by every rank before each step on unlabelled images."""

    def describe(self) -> str:
        """What the evidence is used for."""
        names = ", ".join(type(source).__name__ for source in self.sources)
        return f"{names} settles boxes by fixed thresholds." if names else "There is no evidence."

    def label(self, found: Sequence[Detections]) -> list[PseudoLabels]:
        proposed = [self.labeller.propose(part.boxes, part.scores, part.labels) for part in found]
        if not self.sources:
            return proposed
        return consult(self.sources, self.labeller, proposed, [(f.key, f.image) for f in found])
