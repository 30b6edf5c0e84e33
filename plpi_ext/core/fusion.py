"""PLePI's equation 2: the teacher's belief times the evidence, in log space."""

import torch
from torch import Tensor


def top_classes(scores: Tensor, n: int | None) -> Tensor:
    """Mask (N, K) of the `n` best classes in each row of `scores` (N, K); all for `None`.

    Classes tied with the n-th are kept, so that class order cannot matter.
    """
    if n is None or n >= scores.shape[-1]:
        return torch.ones_like(scores, dtype=torch.bool)
    return scores >= scores.topk(n, dim=-1).values[..., -1:]


def fuse(teacher: Tensor, log_evidence: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Return the log posterior (N, K).

    Args:
        teacher: (N, K) non-negative scores. Rows need not sum to one.
        log_evidence: (N, K) log likelihoods, up to a constant in each row.
        allowed: (N, K) mask of the classes that may win.

    A row in which the evidence rules out every allowed class keeps the teacher's belief.
    """
    prior = teacher.float().clamp_min(torch.finfo(torch.float32).tiny).log()
    if allowed is not None:
        prior = prior.masked_fill(~allowed, -torch.inf)
    joint = prior + log_evidence.float()
    ruled_out = joint.isneginf().all(dim=-1, keepdim=True)
    return torch.where(ruled_out, prior, joint).log_softmax(dim=-1)
