"""The default sentence encoder in ONNX Runtime, to compare its time."""

import bert
import hub
import numpy as np
import onnxruntime
from bert import Array

import cykernels as ck

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 8  # Larger batches are slower.
FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


class Encoder:
    def __init__(self, ours: bert.Encoder, dtype: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = ck.get_num_threads()
        self.session = onnxruntime.InferenceSession(hub.fetch(MODEL, FILES[dtype]), options)
        self.tokenize, self.width = ours.tokenize, ours.config["hidden_size"]

    def encode(self, texts: list[str]) -> Array:
        """Texts of like length share a batch, so that little time goes into padding."""
        tokens = self.tokenize(texts)
        lengths = np.array([len(each) for each in tokens])
        vectors = np.empty((len(texts), self.width), np.float32)
        for batch in np.split(lengths.argsort(), range(BATCH, len(texts), BATCH)):
            mask = np.arange(lengths[batch[-1]]) < lengths[batch, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate([tokens[place] for place in batch])
            inputs = {"input_ids": ids, "attention_mask": np.int64(mask), "token_type_ids": 0 * ids}
            states = self.session.run(None, inputs)[0]
            vectors[batch] = (np.float32(mask[:, None]) @ states)[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
