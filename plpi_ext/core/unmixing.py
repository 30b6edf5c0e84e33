"""Crosstalk, brightness and carry-over, learned as a model of how letters make intensities."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from plpi_ext.core.barcodes import BASES

RIDGE = 0.02  # keeps a failed channel's noise from being blown up
SHRINKAGE = 0.01  # of a cycle's own crosstalk towards that of all cycles


class Unmixing(nn.Module):
    """Fitted to explain the intensities from the labels, and then inverted.

    Fitted the other way round, to predict the labels, it would learn the codebook: with few
    barcodes it can turn any bright dot into one of them, and no decoy would ever be hit.

    Args:
        cycles: The length C of a read.
        context: Give each cycle its own crosstalk, and carry-over from its neighbours.
    """

    def __init__(self, cycles: int, context: bool = True) -> None:
        super().__init__()
        bases = len(BASES)
        self.crosstalk = nn.Parameter(torch.zeros(bases, bases))
        self.cycle_crosstalk = nn.Parameter(torch.zeros(cycles, bases, bases), context)
        self.carry_over = nn.Parameter(torch.zeros(2, cycles - 1), context)

    def mixing(self) -> Tensor:
        """The matrix (4C, 4C) from amounts of each cycle's bases to intensities."""
        own = torch.eye(len(BASES), device=self.crosstalk.device)
        dyes = own + self.crosstalk + self.cycle_crosstalk
        lag, lead = self.carry_over.diag_embed()
        phase = pad(lag, (0, 1, 1, 0)) + pad(lead, (1, 0, 0, 1))
        phase = phase + torch.eye(len(phase), device=phase.device)
        return torch.einsum("cd,cib->cidb", phase, dyes).flatten(2).flatten(0, 1)

    @torch.no_grad()
    def forward(self, signal: Tensor) -> Tensor:
        """Each base's amount (N, C, 4, P) in `signal` of that shape."""
        mixing = self.mixing()
        ridge = RIDGE * torch.eye(len(mixing), device=mixing.device)
        inverse: Tensor = torch.linalg.solve(mixing.T @ mixing + ridge, mixing.T)
        return (inverse @ signal.flatten(1, 2)).view(signal.shape)

    def loss(self, intensities: Tensor, letters: Tensor) -> Tensor:
        """How badly the labels `letters` (N, C, 4) explain the `intensities` (N, C, 4)."""
        known = letters.sum(dim=-1, keepdim=True)
        brightness = (intensities * letters).sum(dim=(1, 2)) / known.sum(dim=(1, 2)).clamp_min(1e-3)
        brightness = brightness.relu()[:, None, None]
        expected = (letters / known.clamp_min(1e-3)).flatten(1) @ self.mixing().T
        # Absolute errors, since neighbouring spots make many outliers.
        errors = (intensities - brightness * expected.view(letters.shape)).abs() / (brightness + 1)
        fit = (errors * known).sum() / known.sum().clamp_min(1)
        return fit + SHRINKAGE * self.cycle_crosstalk.square().sum()
