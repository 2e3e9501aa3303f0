"""Continue a prompt with a Llama, a token at a time."""

from timing import Stopwatch, make_parser, race, report  # isort: skip (before NumPy)

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import hub
import llama
import llama_files
import numpy as np
from with_numpy import substituted

import cykernels as ck


def generate(
    model: llama.Llama, prompt: list[int], count: int, top_p: float, watch: Stopwatch
) -> list[int]:
    """The ids of `count` more tokens. With `top_p` of 0, each is the likeliest."""
    rng, cache = np.random.default_rng(0), model.empty_cache(len(prompt) + count)
    ids, done = list(prompt), 0
    for _ in range(count):
        x = model.hidden_states(np.array(ids[done:]), cache, done)
        done = len(ids)
        logits = ck.linear(x[-1], model.output_table, x_bits=model.x_bits)
        watch.lap("model")
        ids.append(int(ck.sample(logits, top_p=top_p, rng=rng)))
        watch.lap("sampling")
    return ids[len(prompt) :]


def greedy_by_transformers(name: str, prompt: list[int], count: int) -> list[int]:
    import torch
    from transformers import AutoModelForCausalLM

    model, ids = AutoModelForCausalLM.from_pretrained(name).float(), torch.tensor([prompt])
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    ids = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return ids[0, len(prompt) :].tolist()


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--prompt", default="The harbour was quiet when the first boats came in")
    parser.add_argument("--tokens", type=int, default=100, help="how many to generate")
    parser.add_argument("--top-p", type=float, default=0.9)
    llama_files.add_options(parser)
    options = parser.parse_args()
    tokenizer, models = hub.read_tokenizer(options.model), llama_files.read_variants(options)
    prompt, count = tokenizer.encode(options.prompt).ids, options.tokens
    first_name, first = next(iter(models.items()))
    if not (prompt and 0 < count <= first.context - len(prompt)):
        parser.error(f"the prompt and the new tokens must each have some of {first.context} places")
    ids = generate(first, prompt, count, options.top_p, Stopwatch())
    print(tokenizer.decode(prompt + ids), end="\n\n")

    def speed(program: Callable[..., Any], model: Any, watch: Stopwatch) -> float:
        program(model, prompt, count, options.top_p, watch)
        return count / sum(watch.phases.values())

    variants = {
        f"cykernels, {name}": partial(speed, generate, each) for name, each in models.items()
    }
    if find_spec("llama_cpp"):
        import with_llama_cpp as peer

        for name, model in peer.read_variants(options, models, len(prompt) + count).items():
            variants[f"llama.cpp, {name}"] = partial(speed, peer.generate, model)
    if not options.gguf:
        plain = substituted(partial(speed, generate, first), llama, sys.modules[__name__])
        variants = {"NumPy, float32": plain} | variants
    runs = race(variants, options.runs)
    note = f"It draws {count} tokens after a prompt of {len(prompt)}, with top_p={options.top_p}."
    if options.check:
        greedy = generate(first, prompt, count, 0, Stopwatch())
        if greedy != greedy_by_transformers(options.model, prompt, count):
            sys.exit(f"With {first_name}, the greedy text differs from that of transformers.")
        note += f" With {first_name}, its greedy text equals that of the transformers library."
    report("tokens a second", runs, note, options.record)


if __name__ == "__main__":
    main()
