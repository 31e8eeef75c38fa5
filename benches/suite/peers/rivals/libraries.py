"""The vendors' libraries for products and convolutions, as PyTorch calls them."""

import functools

import torch
import torch.nn.functional as F

import machine
import registry
from registry import peer


def with_blas(library, function, **arguments):
    if not machine.on_card():
        return function(**arguments)
    usual = torch.backends.cuda.preferred_blas_library()
    torch.backends.cuda.preferred_blas_library(library)
    try:
        return function(**arguments)
    finally:
        torch.backends.cuda.preferred_blas_library(usual)


def as_form(operation, **arguments):
    return registry.form_of(operation).function(**arguments)


PLAIN, LIGHT = ("rocBLAS", "hipBLASLt") if machine.is_amd else ("cuBLAS", "cuBLASLt")

for name, library in [(PLAIN, "cublas"), (LIGHT, "cublaslt")]:
    for operation in ("matmul", "batched_matmul", "sample_product"):
        peer(name, operation)(functools.partial(with_blas, library, functools.partial(as_form, operation)))

peer(PLAIN, "matvec")(functools.partial(with_blas, "cublas", lambda a, x: torch.mv(a, x)))
peer(LIGHT, "matvec")(functools.partial(with_blas, "cublaslt", lambda a, x: F.linear(x[None], a)))


def compiled_epilogue(**_):
    return {"finish": machine.compiled(lambda sums, bias: F.gelu(sums + bias, approximate="tanh"))}


@peer("unfused", "matmul_bias_gelu", prepare=compiled_epilogue)
def unfused(a, b, bias, finish):
    return finish(a @ b, bias)


@peer(LIGHT, "matmul_bias_gelu")
def with_own_epilogue(a, b, bias):
    return torch._addmm_activation(bias, a, b, use_gelu=True)


# Tensors stay in the case's layout, as they do for every side. machine.py turns the search for algorithms on.
for operation in ("conv1d", "conv2d", "conv3d"):
    peer("MIOpen" if machine.is_amd else "cuDNN", operation)(functools.partial(as_form, operation))
