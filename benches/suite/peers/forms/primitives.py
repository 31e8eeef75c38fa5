"""Elementwise work, moves, reductions, scans and sorts."""

import torch
import torch.nn.functional as F

from registry import form


@form
def add(x, other):
    return x + other


@form
def scale_shift_relu(x, residual, scale, shift):
    return F.relu(x * scale + shift + residual)


@form
def momentum_step(weights, speeds, gradients, rate, momentum):
    speeds.mul_(momentum).add_(gradients)
    return weights.sub_(speeds, alpha=rate), speeds


@form
def add_transposed(x, other):
    return x + other.T


@form
def transpose(x):
    return x.T.clone(memory_format=torch.contiguous_format)


@form
def permute(x, axes):
    return x.permute(axes).contiguous()


@form
def embedding(table, ids):
    return F.embedding(ids, table)


@form
def gather(x, indices):
    return torch.gather(x, 1, indices)


@form
def sum(x, axes):
    return x.sum(axes, keepdim=True)


@form
def mean(x, axes):
    return x.mean(axes, keepdim=True)


@form
def amax(x, axes):
    return x.amax(axes, keepdim=True)


@form
def argmax(x, axes):
    return x.argmax(axes[0], keepdim=True)


@form
def cumsum(x):
    return x.cumsum(-1)


@form(compiles=False)
def histogram(x, bins, low, high):
    return torch.histc(x, bins, low, high)


@form(compiles=False, captures=False)
def select_above(x, bound):
    kept = x[x > bound]
    return kept, torch.tensor([len(kept)])


@form(compiles=False)
def sort(keys):
    return torch.sort(keys).values


@form(compiles=False)
def sort_pairs(keys, values):
    keys, positions = torch.sort(keys, stable=True)
    return keys, values[positions]


@form(compiles=False)
def sort_rows(x):
    return tuple(torch.sort(x, stable=True, descending=True))


@form(compiles=False, ties=["indices"])
def top_k(x, k):
    return tuple(torch.topk(x, k))
