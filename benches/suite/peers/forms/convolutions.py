"""Convolutions and pooling. With `channels_last`, each tensor comes and goes with its channels as its last axis."""

import torch.nn.functional as F

from registry import form


def in_layout(function, channels_last, *tensors, **options):
    if not channels_last:
        return function(*tensors, **options)
    return function(*(tensor.movedim(-1, 1) for tensor in tensors), **options).movedim(1, -1)


@form(compiles=False, searches=True)
def conv1d(x, weights, channels_last, **options):
    return in_layout(F.conv1d, channels_last, x, weights, **options)


@form(compiles=False, searches=True)
def conv2d(x, weights, channels_last, **options):
    return in_layout(F.conv2d, channels_last, x, weights, **options)


@form(compiles=False, searches=True)
def conv3d(x, weights, channels_last, **options):
    return in_layout(F.conv3d, channels_last, x, weights, **options)


@form
def max_pool2d(x, size, stride, padding, dilation, channels_last, count_include_pad):
    return in_layout(F.max_pool2d, channels_last, x, kernel_size=size, stride=stride, padding=padding, dilation=dilation)


@form
def avg_pool2d(x, size, dilation, channels_last, **options):
    return in_layout(F.avg_pool2d, channels_last, x, kernel_size=size, **options)
