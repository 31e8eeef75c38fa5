"""Softmax, norms, cross-entropy, activations and RoPE."""

import torch
import torch.nn.functional as F

from registry import form
