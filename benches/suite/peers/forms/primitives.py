"""Elementwise work, moves, reductions, scans and sorts."""

import torch
import torch.nn.functional as F

from registry import form
