"""Softmax, norms, cross-entropy, activations and RoPE."""

import torch
import torch.nn.functional as F

from registry import form

aten = torch.ops.aten


@form
def softmax(x):
    return torch.softmax(x, -1)


@form
def log_softmax(x):
    return torch.log_softmax(x, -1)


@form
def softmax_backward(y, dy):
    return aten._softmax_backward_data(dy, y, -1, y.dtype)


@form
def log_softmax_backward(y, dy):
    return aten._log_softmax_backward_data(dy, y, -1, y.dtype)


@form
def cross_entropy(logits, targets, reduction):
    return F.cross_entropy(logits, targets, reduction=reduction)


@form
def cross_entropy_with_gradient(logits, targets, reduction):
    loss, pull_back = torch.func.vjp(lambda x: F.cross_entropy(x, targets, reduction=reduction), logits)
    return loss, pull_back(torch.ones_like(loss))[0]


def saved_by_cross_entropy(logits, targets, loss_gradient, reduction):
    """What autograd keeps from the forward pass, in the place of the logits."""
    logarithms, code = torch.log_softmax(logits, -1), ["none", "mean", "sum"].index(reduction)
    loss, count = aten.nll_loss_forward(logarithms, targets, None, code, -100)
    return dict(logits=logarithms, loss_gradient=loss_gradient.to(loss.dtype).view_as(loss), reduction=code, count=count)


@form(prepare=saved_by_cross_entropy)
def cross_entropy_backward(logits, targets, loss_gradient, reduction, count):
    dy = aten.nll_loss_backward(loss_gradient, logits, targets, None, reduction, -100, count)
    return log_softmax_backward(logits, dy)


@form
def rms_norm(x, weight, epsilon):
    return F.rms_norm(x, weight.shape, weight, epsilon)


@form
def layer_norm(x, weight, bias, epsilon):
    return F.layer_norm(x, weight.shape, weight, bias, epsilon)


@form
def residual_rms_norm(x, residual, weight, epsilon):
    total = x + residual
    return rms_norm(total, weight, epsilon), total


@form
def residual_layer_norm(x, residual, weight, bias, epsilon):
    total = x + residual
    return layer_norm(total, weight, bias, epsilon), total


def saved_by_layer_norm(x, dy, weight, epsilon):
    bias = torch.zeros_like(weight)
    _, mean, scale = aten.native_layer_norm(x, weight.shape, weight, bias, epsilon)
    return dict(bias=bias, mean=mean, scale=scale)


@form(prepare=saved_by_layer_norm)
def layer_norm_backward(x, dy, weight, epsilon, bias, mean, scale):
    return aten.native_layer_norm_backward(dy, x, weight.shape, mean, scale, weight, bias, [True] * 3)


def saved_by_rms_norm(x, dy, weight, epsilon):
    return dict(scale=aten._fused_rms_norm(x, weight.shape, weight, epsilon)[1] if x.is_cuda else None)


@form(prepare=saved_by_rms_norm)
def rms_norm_backward(x, dy, weight, epsilon, scale):
    if scale is None:  # The fused backward pass is only for cards.
        return torch.func.vjp(lambda x, weight: rms_norm(x, weight, epsilon), x, weight)[1](dy)
    return aten._fused_rms_norm_backward(dy, x, weight.shape, scale, weight, [True] * 2)


@form
def swiglu(x, up):
    return F.silu(x) * up


@form
def gelu(x):
    return F.gelu(x)


@form
def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


def rope_tables(x, frequencies, positions, interleaved):
    """A model makes these once for all its layers. As in transformers, the angles are f32."""
    angles = (positions.float()[:, None, None] * frequencies.float()).to(torch.promote_types(x.dtype, torch.float32))
    angles = angles.repeat_interleave(2, -1) if interleaved else torch.cat((angles, angles), -1)
    return dict(cos=angles.cos().to(x.dtype), sin=angles.sin().to(x.dtype))


@form(long=["positions"], prepare=rope_tables)
def rope(x, frequencies, positions, interleaved, cos, sin):
    if interleaved:
        partners = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    else:
        first, second = x.chunk(2, -1)
        partners = torch.cat((-second, first), -1)
    return x * cos + partners * sin
