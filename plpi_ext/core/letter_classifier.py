"""The network that names each cycle's base from the pixels, or intensities, of one spot."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from plpi_ext.core.barcodes import BASES
from plpi_ext.core.unmixing import Unmixing


class LetterClassifier(nn.Module):
    """Undoes crosstalk and carry-over linearly, then scores the four channels with shared weights.

    A free network that sees several cycles learns the codebook by heart, and then reads it into
    noise. Here the trained layers get no cycle's number, and only averages of other cycles.

    Args:
        cycles: The length C of a read.
        samples: The values P for each spot, cycle and channel; the middle one is its centre.
        width: Hidden units.
        context: Unmix each cycle apart, and use the other cycles. The paper uses neither.
    """

    def __init__(self, cycles: int, samples: int, width: int = 64, context: bool = True) -> None:
        super().__init__()
        self.context = context
        self.unmixing = Unmixing(cycles, context)
        self.dye = nn.Parameter(torch.zeros(len(BASES), width))  # some dyes are noisier
        self.own = nn.Linear(samples, width)
        self.cycle = nn.Linear(samples, width, bias=False)
        self.spot = nn.Linear(2 * samples + 1, width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.rivals = nn.Linear(2 * width, width, bias=False)
        self.letter = nn.Linear(width, 1, bias=False)
        self.background = nn.Linear(width, 1)

    def _pool(self, values: Tensor) -> Tensor:
        """The mean over the cycles that a letter may see."""
        return values.mean(dim=1, keepdim=True) if self.context else values

    def forward(self, signal: Tensor, anchor: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the letters' logits (N, C, 4) and the logit (N,) that there is a spot.

        Args:
            signal: (N, C, 4, P) without background, in units near the noise.
            anchor: (N, P) the same for a channel that shows every spot.
        """
        signal = self.unmixing(signal)
        centre = signal.shape[-1] // 2
        brightness = self._pool(signal[..., centre, None].amax(2, keepdim=True)).relu() + 1
        signal = signal / brightness
        together = signal.sum(dim=2, keepdim=True)
        shape = self._pool(together)
        if anchor is None:
            anchor = torch.zeros_like(shape)
        else:
            anchor = (anchor / (anchor[:, centre, None].relu() + 1))[:, None, None].expand_as(shape)
        spot = torch.cat([shape.asinh(), anchor.asinh(), brightness.log()], dim=-1)
        shared = self.cycle(together.asinh()) + self.spot(spot)
        hidden = relu(self.own(signal.asinh()) + shared + self.dye)
        cycle = hidden.mean(dim=2, keepdim=True)
        rivals = torch.cat([cycle, self._pool(cycle).expand_as(cycle)], dim=-1)
        hidden = relu(self.hidden(hidden) + self.rivals(rivals))
        return self.letter(hidden)[..., 0], -self.background(hidden.mean(dim=(1, 2)))[:, 0]

    def letter_losses(self, signal: Tensor, logits: Tensor, letters: Tensor) -> dict[str, Tensor]:
        """For the `logits` (N, C, 4) of `signal`, and labels `letters`: zeros if unknown."""
        errors = -(logits.log_softmax(dim=-1) * letters).sum() / letters.sum().clamp_min(1)
        unmixing = self.unmixing.loss(signal[..., signal.shape[-1] // 2], letters)
        return dict(loss_letters=errors, loss_unmixing=unmixing)
