"""Continue a prompt with DistilGPT-2, a token at a time."""

import sys
from functools import partial
from typing import Any

import gpt2
import numpy as np
from gpt2 import Ops, WithCykernels, WithNumPy
from timing import Stopwatch, make_parser, race, report


def generate(
    ops: Ops, weights: dict[str, Any], prompt: list[int], count: int, top_p: float, watch: Stopwatch
) -> list[int]:
    """The ids of `count` more tokens. With `top_p` of 0, each is the likeliest."""
    rng, cache = np.random.default_rng(0), gpt2.empty_cache(len(prompt) + count)
    ids, done = list(prompt), 0
    for _ in range(count):
        x = gpt2.hidden_states(ops, weights, np.array(ids[done:]), cache, done)
        done = len(ids)
        watch.lap("layers")
        logits = ops.linear(x[-1], weights["wte.weight"])
        watch.lap("logits")
        ids.append(ops.draw(logits, top_p, rng))
        watch.lap("sampling")
    return ids[len(prompt) :]


def load(path: str) -> dict[str, Any]:
    """The weights in memory, with contiguous rows, which one query reads fastest."""
    mapped = gpt2.load_weights(path, mapped=True)
    return {name: np.array(each, order="C") for name, each in mapped.items()}


def greedy_by_transformers(prompt: list[int], count: int) -> list[int]:
    import torch
    from transformers import AutoModelForCausalLM

    model, ids = AutoModelForCausalLM.from_pretrained(gpt2.MODEL).eval(), torch.tensor([prompt])
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    ids = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return ids[0, len(prompt) :].tolist()


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--prompt", default="The harbour was quiet when the first boats came in")
    parser.add_argument("--tokens", type=int, default=100, help="how many to generate")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--check", action="store_true", help="compare with transformers")
    options = parser.parse_args()
    path, tokenizer = gpt2.download()
    prompt, count = tokenizer.encode(options.prompt).ids, options.tokens
    if not (prompt and 0 < count <= gpt2.CONTEXT - len(prompt)):
        parser.error(f"the prompt and the new tokens must each have some of {gpt2.CONTEXT} places")
    weights = load(path)
    by_row = gpt2.quantized(weights, "rowwise8", "rowwise8")
    small = gpt2.quantized(weights, layers="Q4_K", head="Q6_K")
    ids = generate(WithCykernels(), small, prompt, count, options.top_p, Stopwatch())
    print(tokenizer.decode(prompt + ids), end="\n\n")

    def speed(ops: Ops, weights: dict[str, Any], watch: Stopwatch) -> float:
        generate(ops, weights, prompt, count, options.top_p, watch)
        return count / sum(watch.phases.values())

    variants = {
        "NumPy, float32": partial(speed, WithNumPy(), weights),
        "cykernels, float32": partial(speed, WithCykernels(), weights),
        "cykernels, 8 bits": partial(speed, WithCykernels(), by_row),
        "cykernels, Q4_K and Q6_K": partial(speed, WithCykernels(), small),
    }
    runs = race(variants, options.runs)
    note = f"It draws {count} tokens after a prompt of {len(prompt)}, with top_p={options.top_p}."
    if options.check:
        greedy = generate(WithCykernels(), weights, prompt, count, 0, Stopwatch())
        if greedy != greedy_by_transformers(prompt, count):
            sys.exit("In float32, the greedy text differs from that of transformers.")
        note += " In float32, its greedy text equals that of the transformers library."
    report("tokens a second", runs, note, options.record)


if __name__ == "__main__":
    main()
