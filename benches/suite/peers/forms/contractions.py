"""Products and other contractions."""

import torch
import torch.nn.functional as F

from registry import form
