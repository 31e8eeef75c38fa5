"""Products and other contractions."""

import torch
import torch.nn.functional as F

from registry import form


@form(compiles=False)
def matmul(a, b, transposed_b):
    return a @ (b.T if transposed_b else b)


@form(compiles=False)
def batched_matmul(a, b):
    return torch.bmm(a, b)


@form
def matmul_bias_gelu(a, b, bias):
    return F.gelu(a @ b + bias, approximate="tanh")


@form
def matvec(a, x):
    return torch.mv(a, x)
