"""Turn texts into vectors with a BERT model of sentence-transformers, and print their cosines."""

import argparse
from typing import Any

import hub
import numpy as np
from numpy.typing import NDArray

import cykernels as ck

Array = NDArray[Any]
MODEL, BATCH = "sentence-transformers/all-MiniLM-L6-v2", 32


class Encoder:
    def __init__(self, model: str = MODEL, format: str | None = None) -> None:
        """With a `format` such as "Q8_0", the layers' tables are quantised."""
        self.config = hub.read_json(model, "config.json")
        hub.require(self.config, model_type="bert", hidden_act="gelu", is_decoder=False)
        hub.require(self.config, position_embedding_type="absolute")
        steps = [each["type"].rpartition(".")[2] for each in hub.read_json(model, "modules.json")]
        pooling = hub.read_json(model, "1_Pooling/config.json")
        modes = [name for name, is_on in pooling.items() if "pooling_mode" in name and is_on]
        if steps[2:] not in ([], ["Normalize"]):
            raise ValueError(f"the model has the steps {steps}, but only pooling is implemented")
        if modes not in (["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"]):
            raise ValueError(f"the model has {modes}, but only the mean or CLS is implemented")
        self.takes_mean = modes == ["pooling_mode_mean_tokens"]
        limits = hub.read_json(model, "sentence_bert_config.json")
        hub.require(limits, do_lower_case=False)
        self.max_length = limits["max_seq_length"]
        self.tokenizer, self.weights = hub.read_tokenizer(model), hub.read_weights(model, "bert.")
        for name, array in self.weights.items():
            if format and name.startswith("encoder") and array.ndim == 2:
                self.weights[name] = ck.quantize(array, format=format)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        tokens = [each.ids for each in self.tokenizer.encode_batch(texts)]
        return [ids[:-1][: self.max_length - 1] + ids[-1:] for ids in tokens]  # [SEP] stays.

    def encode(self, texts: list[str]) -> Array:
        """A vector of length 1 for each text."""
        tokens = self.tokenize(texts)
        vectors = np.empty((len(texts), self.config["hidden_size"]), np.float32)
        for start in range(0, len(texts), BATCH):
            vectors[start : start + BATCH] = self.pool(tokens[start : start + BATCH])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def pool(self, tokens: list[list[int]]) -> Array:
        """The texts lie end to end, so no time goes into padding."""
        lengths, ids = np.array([len(each) for each in tokens]), np.concatenate(tokens)
        offsets, places, w = lengths.cumsum() - lengths, np.arange(len(ids)), self.weights

        def linear(name: str, x: Array) -> Array:
            return ck.linear(x, w[f"{name}.weight"], w[f"{name}.bias"], x_bits=8)

        def add_and_norm(name: str, x: Array, residual: Array) -> Array:
            x += residual
            weight, bias = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
            return ck.layer_norm(x, weight, bias, eps=self.config["layer_norm_eps"], out=x)

        def by_head(x: Array) -> Array:
            return x.reshape(len(ids), self.config["num_attention_heads"], -1).swapaxes(0, 1)

        x = ck.embedding(ids, w["embeddings.word_embeddings.weight"], dtype=np.float32)
        x += w["embeddings.token_type_embeddings.weight"][0]
        positions = places - offsets.repeat(lengths)
        x = add_and_norm("embeddings", x, w["embeddings.position_embeddings.weight"][positions])
        mixed = np.empty_like(x)
        for layer in (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"])):
            q, k, v = (linear(f"{layer}.attention.self.{n}", x) for n in ("query", "key", "value"))
            ck.attention(by_head(q), by_head(k), by_head(v), offsets=offsets, out=by_head(mixed))
            attended = linear(f"{layer}.attention.output.dense", mixed)
            x = add_and_norm(f"{layer}.attention.output", attended, x)
            hidden = linear(f"{layer}.intermediate.dense", x)
            hidden = linear(f"{layer}.output.dense", ck.gelu(hidden, out=hidden))
            x = add_and_norm(f"{layer}.output", hidden, x)
        return ck.embedding_bag(places, x, offsets) if self.takes_mean else x[offsets]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--format", help="quantise the model, as with Q8_0")
    options = parser.parse_args()
    vectors = Encoder(options.model, options.format).encode(options.texts)
    print(np.round(vectors @ vectors.T, 3))
