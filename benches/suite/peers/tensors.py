"""The files in which tensors travel."""

import math

import torch

TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i16": torch.int16,
    "i32": torch.int32,
    "u32": torch.int32,
    "i64": torch.int64,
    "u64": torch.int64,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
}


def load(tensor, device):
    """PyTorch does little with wide unsigned types, so a u32 becomes an int32 if every element fits, else an int64."""
    dtype, count = TYPES[tensor["element"]], math.prod(tensor["shape"])
    if count == 0:
        return torch.empty(tensor["shape"], dtype=dtype, device=device)
    raw = torch.from_file(tensor["path"], size=count * dtype.itemsize, dtype=torch.uint8)
    values = raw.to(device, copy=True).view(dtype).view(tensor["shape"])
    if tensor["element"] == "u32" and bool((values < 0).any()):
        return values.long() & 0xFFFFFFFF
    return values


def save_doubles(values, path):
    values = values.detach().reshape(-1)
    with open(path, "wb") as file:
        file.truncate(8 * len(values))
    if len(values):
        torch.from_file(path, shared=True, size=len(values), dtype=torch.float64).copy_(values)


def as_list(results, count):
    results = list(results) if isinstance(results, (tuple, list)) else [results]
    if len(results) != count:
        raise ValueError(f"it gives {len(results)} results, and the case expects {count}")
    return results
