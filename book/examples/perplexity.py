"""The perplexity of a Llama on a text."""

from timing import Stopwatch, make_parser, race, report  # isort: skip (before NumPy)

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics

import hub
import llama
import llama_files
import numpy as np
from llama import Array
from with_numpy import substituted

import cykernels as ck

MANUAL, WINDOW = topics["execmodel"][:6000], 1024


def cut_into_windows(ids: Array) -> list[Array]:
    return [ids[at : at + WINDOW] for at in range(0, len(ids) - 1, WINDOW)]


def perplexity(model: llama.Llama, windows: list[Array], watch: Stopwatch) -> float:
    cache, total = model.empty_cache(WINDOW), 0.0
    for ids in windows:
        x = model.hidden_states(ids[:-1], cache, 0)
        total += float(ck.linear_cross_entropy(x, model.output_table, ids[1:], reduction="sum"))
    watch.lap("all")
    return float(np.exp(total / sum(len(ids) - 1 for ids in windows)))


def perplexity_by_transformers(name: str, windows: list[Array]) -> float:
    import torch
    from transformers import AutoModelForCausalLM

    model, total = AutoModelForCausalLM.from_pretrained(name).float(), 0.0
    with torch.no_grad():
        for ids in (torch.from_numpy(window)[None] for window in windows):
            total += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
    return float(np.exp(total / sum(len(window) - 1 for window in windows)))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--text", type=Path, help="by default, a part of Python's own manual")
    llama_files.add_options(parser)
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else MANUAL
    ids = np.array(hub.read_tokenizer(options.model).encode(text).ids)
    if not (windows := cut_into_windows(ids)):
        parser.error("the text must have two tokens or more")

    models = llama_files.read_variants(options)
    variants = {
        f"cykernels, {name}": partial(perplexity, model, windows) for name, model in models.items()
    }
    most_exact = next(iter(variants))
    if find_spec("llama_cpp"):
        import with_llama_cpp as peer

        for name, model in peer.read_variants(options, models, WINDOW).items():
            variants[f"llama.cpp, {name}"] = partial(peer.perplexity, model, windows)
    if not options.gguf:
        plain = substituted(variants[most_exact], llama, sys.modules[__name__])
        variants = {"NumPy, float32": plain} | variants
    runs = race(variants, options.runs)
    note = f"The text has {len(ids)} tokens."
    if options.check:
        expected, got = perplexity_by_transformers(options.model, windows), runs[most_exact]
        note += f" The transformers library gives a perplexity of {expected:.4f}."
        if not abs(got["result"] / expected - 1) <= 1e-3:
            sys.exit(f"{note} With {most_exact} it is {got['result']}, which is over 0.1% off.")
    report("perplexity", runs, note, options.record)


if __name__ == "__main__":
    main()
