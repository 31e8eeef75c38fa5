"""Attention."""

import torch
import torch.nn.functional as F

from registry import form


def distances(q, k, lengths):
    """How far each key lies before each query, when the last query is at the last of so many keys."""
    queries, keys = (torch.arange(x.shape[2], device=q.device) for x in (q, k))
    return queries[:, None] - keys + lengths - q.shape[2]


def end_aligned(q, k, v, causal):
    """PyTorch's own causal mask is aligned at the start, which differs unless the lengths are equal."""
    return {"mask": distances(q, k, k.shape[2]) >= 0} if causal and q.shape[2] != k.shape[2] else {}


@form(prepare=end_aligned, compiles=False)
def attention(q, k, v, causal, mask=None):
    grouped = q.shape[1] != k.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal and mask is None, enable_gqa=grouped)


@form(compiles=False, captures=False)
def ragged_attention(q, k, v, key_lengths, causal):
    results, sums = [], []
    for q, k, v, length in zip(q.split(1), k.split(1), v.split(1), key_lengths.tolist()):
        k, v = k[:, :, :length], v[:, :, :length]
        mask = (distances(q, k, length) >= 0) | (not causal)
        results.append(F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True))
        scores = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT / q.shape[3] ** 0.5
        sums.append(scores.masked_fill(~mask, -torch.inf).logsumexp(-1))
    return torch.cat(results), torch.cat(sums)


def biased(q, k, v, slopes):
    distance = distances(q, k, k.shape[2])
    return {"bias": (-slopes[:, None, None] * distance).masked_fill(distance < 0, -torch.inf).to(q.dtype)[None]}


@form(prepare=biased, compiles=False)
def alibi_attention(q, k, v, slopes, bias):
    return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=q.shape[1] != k.shape[1])
