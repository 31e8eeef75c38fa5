"""Checks the example against `transformers` on the CPU.

    compare.py tiny FOLDER PROMPT TOKENS     writes small random models of the family, one in each subfolder
    compare.py check MODEL PROMPT RECORD...  checks what the example's --record wrote

`transformers` in float32 is the truth, and its own error in bfloat16 is the yardstick.
"""

import itertools
import json
import sys
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

# A result is within bfloat16 error if it is at most this many times as far from the truth as transformers' own.
SLACK = 2
CHAT = "{% for message in messages %}\n<s>{{ message.role }}: {{ message.content.strip() }}\n{% endfor %}\nanswer:"
LLAMA3 = dict(rope_type="llama3", rope_theta=500.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
              original_max_position_embeddings=32)


def tiny(folder, prompt, tokens):
    shapes = dict(vocab_size=257, num_hidden_layers=2, max_position_embeddings=256, initializer_range=0.1,
                  bos_token_id=256, eos_token_id=None)
    smol = transformers.LlamaConfig(hidden_size=192, intermediate_size=256, num_attention_heads=3,
                                    num_key_value_heads=1, tie_word_embeddings=True, **shapes)
    odd = transformers.LlamaConfig(hidden_size=50, intermediate_size=77, num_attention_heads=2, head_dim=20,
                                   attention_bias=True, mlp_bias=True, rope_parameters=LLAMA3, **shapes)
    tokenizer = byte_tokenizer()
    prompt = torch.tensor([encode(tokenizer, prompt)])
    for name, config, dtype, shard in [("smol", smol, torch.bfloat16, "1GB"), ("odd", odd, torch.float32, "100KB")]:
        candidates = (random_model(config, seed) for seed in itertools.count())
        model = next(model for model in candidates if is_decisive(model, prompt, int(tokens)))
        model.to(dtype).save_pretrained(Path(folder, name), max_shard_size=shard)
        tokenizer.save_pretrained(Path(folder, name))


def random_model(config, seed):
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(config).eval()
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
        parameter.data = parameter.data.bfloat16().float()
    return model


def is_decisive(model, prompt, tokens):
    """Whether no greedy choice is so near a tie that rounding could decide it."""
    text = model.generate(prompt, max_new_tokens=tokens, do_sample=False, return_dict_in_generate=True, output_logits=True)
    logits = torch.cat(text.logits)
    first, second = logits.topk(2).values.T
    return (first - second).min() > 0.1 * logits.std()


def encode(tokenizer, prompt):
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]


def byte_tokenizer():
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", chat_template=CHAT)


@torch.no_grad()
def check(model, prompt, *records):
    prompt = encode(transformers.AutoTokenizer.from_pretrained(model), prompt)
    exact, rounded = (transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
                      for dtype in (torch.float32, torch.bfloat16))
    for path in records:
        record = json.loads(Path(path).read_text())
        if record["prompt"] != prompt:
            sys.exit(f"{path}: the prompt's tokens are {record['prompt']}, not {prompt}")
        # Each position's scores follow from the tokens before it, so if all agree, the greedy texts are the same.
        text = torch.tensor([prompt + record["tokens"][:-1]])
        truth, theirs = (each(text).logits[0, len(prompt) - 1:].float() for each in (exact, rounded))
        error, yardstick = ((logits - truth).abs().max().item() for logits in (torch.tensor(record["logits"]), theirs))
        print(f"{Path(path).name}: {len(truth)} steps; logits within {error:.3f}, transformers' bfloat16 within {yardstick:.3f}")
        if not error <= SLACK * yardstick:
            sys.exit(f"{path}: the logits are more than {SLACK} times as far off as transformers' own")
        if record["tokens"] != truth.argmax(-1).tolist():
            sys.exit(f"{path}: the tokens are {record['tokens']}, not {truth.argmax(-1).tolist()}")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    {"tiny": tiny, "check": check}[sys.argv[1]](*sys.argv[2:])
