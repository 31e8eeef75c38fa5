"""Convolutions and pooling."""

import torch
import torch.nn.functional as F

from registry import form
