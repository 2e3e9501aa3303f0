"""The perplexity of DistilGPT-2 on a text."""

import sys
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import gpt2
import numpy as np
from gpt2 import CONTEXT, Array, Ops, WithCykernels, WithNumPy
from timing import Stopwatch, make_parser, race, report

MANUAL = topics["execmodel"][:6000]


def cut_into_windows(ids: Array) -> list[Array]:
    return [ids[at : at + CONTEXT] for at in range(0, len(ids) - 1, CONTEXT)]


def perplexity(
    ops: Ops, layers: str, head: str, path: str, windows: list[Array], watch: Stopwatch
) -> float:
    weights = gpt2.load_weights(path, mapped=isinstance(ops, WithCykernels))
    weights = gpt2.quantized(weights, layers, head)
    cache, losses = gpt2.empty_cache(CONTEXT), []
    watch.lap("load")
    for ids in windows:
        x = gpt2.hidden_states(ops, weights, ids[:-1], cache, 0)
        watch.lap("layers")
        losses.append(ops.losses(x, weights["wte.weight"], ids[1:]))
        watch.lap("output head")
    return float(np.exp(np.concatenate(losses).mean(dtype=np.float64)))


def perplexity_by_transformers(windows: list[Array]) -> float:
    import torch
    from transformers import AutoModelForCausalLM

    model, total = AutoModelForCausalLM.from_pretrained(gpt2.MODEL).eval(), 0.0
    with torch.no_grad():
        for ids in (torch.from_numpy(window)[None] for window in windows):
            total += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
    return float(np.exp(total / sum(len(window) - 1 for window in windows)))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--text", type=Path, help="by default, a part of Python's own manual")
    parser.add_argument("--check", action="store_true", help="compare with transformers")
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else MANUAL
    path, tokenizer = gpt2.download()
    ids = np.array(tokenizer.encode(text).ids)
    if not (windows := cut_into_windows(ids)):
        parser.error("the text must have two tokens or more")

    settings = {
        "NumPy, float32": (WithNumPy(), "float32", "float32"),
        "cykernels, float32": (WithCykernels(), "float32", "float32"),
        "cykernels, 8 bits": (WithCykernels(), "rowwise8", "rowwise8"),
        "cykernels, Q4_K and Q6_K": (WithCykernels(), "Q4_K", "Q6_K"),
    }
    variants = {name: partial(perplexity, *each, path, windows) for name, each in settings.items()}
    runs = race(variants, options.runs)
    note = f"The text has {len(ids)} tokens."
    if options.check:
        expected = perplexity_by_transformers(windows)
        note += f" The transformers library gives a perplexity of {expected:.4f}."
        for name, run in runs.items():
            if "float32" in name and not abs(run["result"] / expected - 1) <= 1e-3:
                sys.exit(f"{note} With {name} it is {run['result']}, which is over 0.1% off.")
    report("perplexity", runs, note, options.record)


if __name__ == "__main__":
    main()
