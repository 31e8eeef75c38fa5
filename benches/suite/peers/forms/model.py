"""One decode step of a Llama-family model, written for torch.compile: stacked projections and a cache of fixed size."""

import torch
import torch.nn.functional as F

from registry import form


def step(embeddings, norm, layers, cos, sin, epsilon, token, position):
    x, cos, sin = embeddings[token], cos[position], sin[position]
    visible = (torch.arange(layers[0][-1].shape[2], device=x.device) <= position).view(1, 1, 1, -1)
    for before, qkv, output, after, gate_up, down, keys, values in layers:
        projected = F.linear(F.rms_norm(x, before.shape, before, epsilon), qkv).view(1, -1, 1, keys.shape[3])
        turning, v = projected[:, : -keys.shape[1]], projected[:, -keys.shape[1] :]
        first, second = turning.chunk(2, -1)
        turned = torch.cat((first * cos - second * sin, second * cos + first * sin), -1).to(x.dtype)
        keys[:, :, position], values[:, :, position] = turned[:, -keys.shape[1] :], v
        # The heads that share keys are the rows of one.
        q = turned[:, : -keys.shape[1]].reshape(1, keys.shape[1], -1, keys.shape[3])
        x = x + F.linear(F.scaled_dot_product_attention(q, keys, values, visible).reshape(1, -1), output)
        gate, up = F.linear(F.rms_norm(x, after.shape, after, epsilon), gate_up).chunk(2, -1)
        x = x + F.linear(F.silu(gate) * up, down)
    return F.linear(F.rms_norm(x, norm.shape, norm, epsilon), embeddings)


def load_and_feed(embeddings, norm, prompt, token, position, frequencies, epsilon, **stacked):
    def layer(at):
        def joined(*names):
            return torch.cat([stacked[name][at] for name in names])

        head = 2 * len(frequencies)
        cache = [embeddings.new_zeros(1, stacked["k_proj"].shape[1] // head, position + 1, head) for _ in range(2)]
        attention = joined("input_layernorm")[0], joined("q_proj", "k_proj", "v_proj"), joined("o_proj")
        return *attention, joined("post_attention_layernorm")[0], joined("gate_proj", "up_proj"), joined("down_proj"), *cache

    def on_device(*values):
        return torch.tensor(values, device=embeddings.device)

    angles = on_device(*range(position + 1))[:, None] * on_device(*frequencies)
    model = [embeddings[0], norm[0, 0], [layer(at) for at in range(len(stacked["q_proj"]))], angles.cos(), angles.sin(), epsilon]
    for at, earlier in enumerate(prompt):
        step(*model, on_device(earlier), on_device(at))
    return {"model": model, "token": on_device(token), "position": on_device(position)}


@form(prepare=load_and_feed, error=0.08)
def llama_decode(model, token, position, **_):
    return step(*model, token, position)
