"""The sample kernels."""

import torch
import torch.nn.functional as F

from registry import form


@form
def sample_saxpy(x, y, a):
    return y.add_(x, alpha=a)


@form
def sample_softmax(x):
    return torch.softmax(x, -1)


@form
def sample_rms_norm(x, weights, epsilon):
    return F.rms_norm(x, weights.shape, weights, epsilon)


@form
def sample_product(a, b):
    # On a card this writes bf16, which is half the bytes of the kernel's f32.
    return a @ b.T
