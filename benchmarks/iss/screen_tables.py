"""Self-train the letter classifier on a real screen's intensities, and map unseen raw reads.

The spots are split into five folds by cell, so that no test spot shares a cell, and so a barcode,
with a training spot. Each fold is read by a classifier that was trained on the other four.
The barcodes are counted too, since a network can raise its rate by reading debris as one of them.
"""

import copy
from collections import Counter

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from benchmarks.runs import DATA, OUT, print_table, saved_result
from plpi_ext.core import ema
from plpi_ext.core.barcodes import BASES, to_text
from plpi_ext.core.letter_classifier import LetterClassifier
from plpi_ext.core.letter_labels import LetterPseudoLabeller
from plpi_ext.evidence import CodebookEvidence, consult_on_letters
from plpi_ext.io.codebooks import make_codebook, read_entries
from plpi_ext.iss.first_labels import channel_gains

FOLDER = DATA / "iss-screen-tables"
FOLDS, STEPS, BURN_IN, BATCH = 5, 1000, 100, 128


def self_train(spots: Tensor, barcodes: list[str]) -> LetterClassifier:
    """The teacher after training on intensities (N, C, 4), from their brightest channels."""
    torch.manual_seed(0)
    student = LetterClassifier(spots.shape[1], samples=1)
    teacher = copy.deepcopy(student)
    evidence, labeller = CodebookEvidence(barcodes), LetterPseudoLabeller()
    evidence.prepare(BASES, spots.device)
    optimiser = torch.optim.AdamW(student.parameters(), 4e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for step in range(STEPS):
        ema.update_teacher(teacher, student, ema.ramped_decay(step, 0.98))
        batch = spots[torch.randint(len(spots), (BATCH,)), ..., None]
        letters = one_hot(batch[..., 0].argmax(dim=-1), len(BASES))
        if step >= BURN_IN:
            with torch.no_grad():
                belief = teacher(batch)[0].softmax(dim=-1)
            letters = consult_on_letters(evidence, labeller, belief, torch.zeros(BATCH, 4), batch)
        logits, _ = student(batch * (0.1 * torch.randn_like(batch)).exp())
        optimiser.zero_grad()
        torch.stack(
            [*student.letter_losses(batch, logits, letters.float()).values()]
        ).sum().backward()
        optimiser.step()
        schedule.step()
    return teacher


def load() -> tuple[Tensor, pd.DataFrame, list[str]]:
    """Intensities (N, C, 4), the lab's reads of the same spots, and the barcodes."""
    long = pd.read_csv(FOLDER / "10X_A2_Tile-100.bases.csv")
    wide = long.pivot(index="read", columns=["cycle", "channel"], values="intensity")
    spots = torch.tensor(wide.sort_index(axis=1).to_numpy("f4")).unflatten(1, (-1, len(BASES)))
    reads = pd.read_csv(FOLDER / "10X_A2_Tile-100.reads.csv", index_col="read").loc[wide.index]
    design = FOLDER / "pool10_design.csv"
    return spots, reads, make_codebook(read_entries(design), range(spots.shape[1]), design).barcodes


def measure() -> dict[str, list[float]]:
    spots, reads, barcodes = load()
    groups = np.where(reads.cell > 0, reads.cell, -1 - reads.index)
    fold = torch.from_numpy(np.random.default_rng(0).permutation(len(reads)) % FOLDS)
    fold = fold[np.unique(groups, return_inverse=True)[1]]
    ours = torch.zeros(spots.shape[:2], dtype=torch.long)
    for index in range(FOLDS):
        noise = spots[fold != index].amin(dim=-1).median()
        units = spots / noise
        units = units * channel_gains(units[fold != index], torch.ones(spots.shape[1:]))
        teacher = self_train(units[fold != index], barcodes)
        ours[fold == index] = teacher(units[fold == index, ..., None])[0].argmax(dim=-1)
    rows = {
        "Brightest channel": to_text(spots.argmax(dim=-1)),
        "The lab's pipeline": list(reads.barcode),
        "Self-trained, out of sample": to_text(ours),
    }
    mapped = {name: np.isin(raw, barcodes) for name, raw in rows.items()}
    return {
        name: [
            hit.mean(),
            reads.cell[hit & (reads.cell > 0)].nunique(),
            len(counts := Counter(np.array(rows[name])[hit])),
            max(counts.values()),
        ]
        for name, hit in mapped.items()
    }


def main() -> None:
    rows = saved_result(OUT / "iss-screen-tables.json", measure)
    print_table(
        ["Reads", "In the codebook", "Cells with such a read", "Barcodes", "Most for one"],
        ([name, f"{share:.1%}", *counts] for name, (share, *counts) in rows.items()),
    )


if __name__ == "__main__":
    main()
