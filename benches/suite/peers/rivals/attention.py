"""Each of PyTorch's back ends for attention."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import machine
import registry
from registry import Unavailable, peer


def as_for_form(**arguments):
    return registry.form_of("attention").prepare(arguments)


def spread_heads(q, k, v, **rest):
    """For the back end that takes no grouped heads. Its users keep such copies."""
    spread = {name: values.repeat_interleave(q.shape[1] // k.shape[1], 1) for name, values in [("k", k), ("v", v)]}
    return as_for_form(q=q, **spread, **rest)


for name, backend, prepare, applies in [
    ("SDPA flash", SDPBackend.FLASH_ATTENTION, as_for_form, lambda: True),
    ("SDPA cuDNN", SDPBackend.CUDNN_ATTENTION, as_for_form, lambda: not machine.is_amd),
    ("SDPA efficient", SDPBackend.EFFICIENT_ATTENTION, spread_heads, lambda: True),
]:

    @peer(name, "attention", prepare=prepare, applies=applies)
    def with_backend(backend=backend, **arguments):
        form = registry.form_of("attention")
        try:
            with sdpa_kernel(backend):
                return form.function(**arguments)
        except RuntimeError as error:
            if any(words in str(error) for words in ("No available kernel", "No viable backend")):
                raise Unavailable("this back end does not take the case") from error
            raise


def prepare_flex(q, k, **_):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    queries, keys = q.shape[2], k.shape[2]
    if not queries * keys:
        raise Unavailable("it takes no empty axis")
    mask = create_block_mask(lambda b, h, row, key: key <= row + keys - queries, None, None, queries, keys, q.device)

    def attend(q, k, v, slopes):
        alibi = lambda score, b, head, row, key: score - slopes[head] * (row + keys - queries - key)
        return flex_attention(q, k, v, alibi, mask, enable_gqa=True)

    return {"attend": machine.compiled(attend) if machine.on_card() else attend}


@peer("FlexAttention", "alibi_attention", prepare=prepare_flex)
def flex(attend, **tensors):
    return attend(**tensors)
