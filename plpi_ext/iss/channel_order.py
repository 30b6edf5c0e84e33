"""Stopping a run whose channels, or cycles, do not fit its codebook."""

from itertools import permutations

import torch
from torch import Tensor

from plpi_ext.core.barcodes import BASES, is_one_letter, to_letters, to_numbers
from plpi_ext.errors import InputError
from plpi_ext.iss.experiment import Experiment

MIN_READS = 30
ESCAPE = "If the settings are right, pass --trust-channels"


def check_channel_order(intensities: Tensor, experiment: Experiment) -> bool:
    """Try every order on the clearest of the reads (N, C, 4). False if there are too few to say.

    No order is ever chosen for the user, since a codebook can fit several.
    """
    letters = intensities.argmax(dim=-1)
    varied = ~is_one_letter(letters)
    top = intensities[varied].topk(2).values
    clarity = (1 - top[..., 1] / top[..., 0].clamp_min(1e-6)).clamp_max(1).mean(dim=1)
    clearest = letters[varied][clarity.argsort(descending=True)[: max(300, len(clarity) // 3)]]
    if len(clearest) < MIN_READS:
        return False
    reads, counts = clearest.unique(dim=0, return_counts=True)
    codes = to_numbers(to_letters(experiment.codebook.barcodes))
    mapped = {}
    for backwards in (False, True):
        for order in permutations(range(len(BASES))):
            spelt = torch.tensor(order)[reads.flip(1) if backwards else reads]
            mapped["".join(BASES[i] for i in order), backwards] = torch.isin(
                to_numbers(spelt), codes
            )
    # By roots, since one abundant barcode can fit a wrong order by chance.
    support = {order: float(counts[hit].sqrt().sum()) for order, hit in mapped.items()}
    share = {order: float(counts[hit].sum() / counts.sum()) for order, hit in mapped.items()}
    best, given = max(support.values()), (BASES, False)
    fitting = [order for order in support if support[order] >= 0.95 * best]
    chance = len(codes) / 4 ** reads.shape[1]
    opening = f"only {share[given]:.1%} of the {len(clearest)} clearest reads are in the codebook"
    needed = 0.02 if given in fitting else 0.08  # one of 47 other orders can be lucky
    if share[fitting[0]] < min(0.5, needed + 2 * chance):
        read = ",".join(str(letter + 1) for letter in experiment.letters)
        raise InputError(
            f"{opening}, and no order of the channels does much better. Check that it is this "
            f"sample's codebook, and that the cycles show its letters {read} (--letters). {ESCAPE}"
        )
    if best > 1.25 * support[given] + 3:
        backwards_flag = " --letters " + ",".join(str(n + 1) for n in experiment.letters[::-1])
        options = " or ".join(
            f"--channels {experiment.channels.reordered(bases)}{backwards_flag * backwards}"
            for bases, backwards in fitting[:4]
        )
        raise InputError(
            f"the channel order does not fit: {opening}, but {share[fitting[0]]:.1%} are "
            f"with {options}. {ESCAPE}"
        )
    return True
