"""The fastest ordinary spelling of each op in other libraries. Every call allocates its result."""

import math
from typing import Any

import numpy as np

from benchmarks.calls import ATTENTION_SCALE, Function, Library, Turns, programs
from benchmarks.cases import Case
from benchmarks.inputs import Array


def _stretched_axes(case: Case) -> tuple[int, ...]:
    padded = (1,) * (len(case.target) - len(case.shape)) + case.shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1)


class NumPy(Library):
    def spellings(self, case: Case) -> dict[str, Function]:
        from scipy import sparse, special

        axis, shape, k = case.axis, case.shape, case.k
        hidden = ~np.tri(*shape[-2:], dtype=bool) if case.variant == "causal" else None

        def causal(x: Array) -> Array:
            z = x * ATTENTION_SCALE
            np.copyto(z, -np.inf, where=hidden)
            return special.softmax(z, -1)

        def cross_entropy(x: Array, labels: Array) -> Array:
            log_p = special.log_softmax(x, axis)
            return -np.take_along_axis(log_p, np.expand_dims(labels, axis), axis).squeeze(axis)

        def top_k(x: Array) -> Array:
            largest = np.partition(x, -k, axis).take(range(-k, 0), axis)
            return np.flip(np.sort(largest, axis), axis)

        def counts(ids: Array, per_bag: int, width: int) -> Any:
            ones, starts = np.ones(ids.size, case.dtype), np.arange(0, ids.size + 1, per_bag)
            return sparse.csr_array((ones, ids.ravel(), starts), (ids.size // per_bag, width))

        return programs(special.softmax) | {
            "softmax": lambda x: special.softmax(x, axis),
            "softmax causal": causal,
            "embedding": lambda ids, table: table.take(ids, 0),
            "index_sample": lambda x, index: np.take_along_axis(x, index, -1),
            "expand": lambda x: np.broadcast_to(x, case.target).copy(),
            "log_softmax": lambda x: special.log_softmax(x, axis),
            "logsumexp": lambda x: special.logsumexp(x, axis),
            "cross_entropy": cross_entropy,
            "top_k": top_k,
            "embedding_bag": lambda ids, table: counts(ids, ids.shape[1], len(table)) @ table,
            "softmax_grad": lambda g, y: y * (g - np.vecdot(g, y)[..., None]),
            # Sparse matrices add repeated entries, much faster than np.add.at does.
            "embedding_grad": lambda g, ids: counts(ids, 1, shape[0]).T @ g.reshape(ids.size, -1),
            "index_sample_grad": lambda g, index: sparse.csr_array(
                (g.ravel(), index.ravel(), np.arange(0, g.size + 1, g.shape[1])), shape
            ).toarray(),
            "expand_grad": lambda g: g.sum(_stretched_axes(case)),
        }


class Torch(Library):
    def __init__(self) -> None:
        import torch

        self.torch = torch

    def convert(self, array: Array) -> Any:
        return self.torch.from_numpy(array)

    def pack(self, table: Any, bits: int) -> Any:
        return self.torch.ops.quantized.embedding_bag_byte_prepack(table)

    def spellings(self, case: Case) -> dict[str, Function]:
        torch, axis, shape = self.torch, case.axis, case.shape
        functional, aten, quantized = torch.nn.functional, torch.ops.aten, torch.ops.quantized
        future = torch.full(shape[-2:], -math.inf).triu(1) if case.variant == "causal" else None
        return {
            "softmax": lambda x: x.softmax(axis),
            "softmax causal": lambda x: future.add(x, alpha=ATTENTION_SCALE).softmax(-1),
            "embedding": lambda ids, table: torch.embedding(table, ids),
            "index_sample": lambda x, index: x.gather(1, index),
            "expand": lambda x: x.expand(case.target).contiguous(),
            "log_softmax": lambda x: x.log_softmax(axis),
            "logsumexp": lambda x: x.logsumexp(axis),
            "cross_entropy": lambda x, y: functional.cross_entropy(x, y, reduction="none"),
            "top_k": lambda x: x.topk(case.k, axis).values,
            "embedding_bag": lambda ids, table: functional.embedding_bag(ids, table, mode="sum"),
            "embedding_bag int8": lambda ids, table: quantized.embedding_bag_byte_rowwise_offsets(
                table, ids
            ),
            "softmax_grad": lambda g, y: torch._softmax_backward_data(g, y, axis, y.dtype),
            "embedding_grad": lambda g, ids: aten.embedding_dense_backward(
                g, ids, shape[0], -1, False
            ),
            "index_sample_grad": lambda g, index: g.new_zeros(shape).scatter_add_(1, index, g),
            "expand_grad": lambda g: g.sum(_stretched_axes(case)),
        }


class Paddle(Library):
    def __init__(self) -> None:
        import paddle

        self.paddle = paddle

    def convert(self, array: Array) -> Any:
        return self.paddle.to_tensor(array)

    def spellings(self, case: Case) -> dict[str, Function]:
        paddle, functional, axis = self.paddle, self.paddle.nn.functional, case.axis
        # log_softmax is left out: Paddle 3.3 takes time quadratic in a row's length.
        calls = {
            "softmax": lambda x: functional.softmax(x, axis),
            "embedding": functional.embedding,
            "index_sample": paddle.index_sample,
            "expand": lambda x: paddle.expand(x, case.target).contiguous(),
            "logsumexp": lambda x: paddle.logsumexp(x, axis),
            "top_k": lambda x: paddle.topk(x, case.k, axis)[0],
        }
        if axis == -1:
            calls["cross_entropy"] = lambda x, y: functional.cross_entropy(x, y, reduction="none")
        return calls


class Jax(Library):
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        self.jax = jax

    def convert(self, array: Array) -> Any:
        return self.jax.device_put(array)

    def spellings(self, case: Case) -> dict[str, Function]:
        jax, nn, jnp, axis, shape = self.jax, self.jax.nn, self.jax.numpy, case.axis, case.shape

        def cross_entropy(x: Any, labels: Any) -> Any:
            right = jnp.take_along_axis(x, jnp.expand_dims(labels, axis), axis).squeeze(axis)
            return nn.logsumexp(x, axis) - right

        def compiled(function: Function) -> Function:
            fast = jax.jit(function)
            return lambda *arrays: fast(*arrays).block_until_ready()

        plain = {
            "softmax": lambda x: nn.softmax(x, axis),
            "softmax causal": lambda x: nn.softmax(
                x * ATTENTION_SCALE, where=jnp.tri(*shape[-2:], dtype=bool)
            ),
            "embedding": lambda ids, table: table[ids],
            "index_sample": lambda x, index: jnp.take_along_axis(x, index, -1),
            "expand": lambda x: jnp.broadcast_to(x, case.target),
            "log_softmax": lambda x: nn.log_softmax(x, axis),
            "logsumexp": lambda x: nn.logsumexp(x, axis),
            "cross_entropy": cross_entropy,
            "top_k": lambda x: jax.lax.top_k(x.swapaxes(axis, -1), case.k)[0].swapaxes(axis, -1),
            "embedding_bag": lambda ids, table: table[ids].sum(1),
            "softmax_grad": lambda g, y: y * (g - jnp.sum(g * y, axis, keepdims=True)),
            "embedding_grad": lambda g, ids: jnp.zeros(shape, g.dtype).at[ids].add(g),
            "index_sample_grad": lambda g, index: (
                jnp.zeros(shape, g.dtype).at[jnp.arange(shape[0])[:, None], index].add(g)
            ),
            "expand_grad": lambda g: g.sum(_stretched_axes(case)),
        }
        return {name: compiled(function) for name, function in plain.items()}


class OnnxRuntime(Library):
    """A session of one node for each case."""

    def __init__(self, threads: int) -> None:
        import onnxruntime

        self.runtime, self.options = onnxruntime, onnxruntime.SessionOptions()
        self.options.intra_op_num_threads, self.options.log_severity_level = threads, 4

    def spellings(self, case: Case) -> dict[str, Function]:
        axis = case.axis
        return {
            "softmax": lambda x: self.node("Softmax", x, axis=axis),
            "embedding": lambda ids, table: self.node("Gather", table, ids),
            "index_sample": lambda x, index: self.node("GatherElements", x, index, axis=1),
            "expand": lambda x: self.node("Expand", x, np.array(case.target)),
            "log_softmax": lambda x: self.node("LogSoftmax", x, axis=axis),
            "logsumexp": lambda x: self.node("ReduceLogSumExp", x, axes=[axis], keepdims=0),
            "top_k": lambda x: self.node("TopK", x, np.array([case.k]), axis=axis),
        }

    def node(self, kind: str, *arrays: Array, **attributes: Any) -> tuple[Any, dict[str, Array]]:
        """An operator, and what to feed it."""
        from onnx import helper

        feed = dict(zip("ab", arrays, strict=False))
        outputs = ["result", "places"] if kind == "TopK" else ["result"]
        return helper.make_node(kind, list(feed), outputs, **attributes), feed

    def prepare(self, case: Case) -> tuple[Function, Turns] | None:
        from onnx import helper

        def declare(name: str, like: Array, shape: Any) -> Any:
            kind = helper.np_dtype_to_tensor_dtype(like.dtype)
            return helper.make_tensor_value_info(name, kind, shape)

        if (prepared := super().prepare(case)) is None:
            return None
        describe, turns = prepared
        node, feed = describe(*turns[0])
        inputs = [declare(name, array, array.shape) for name, array in feed.items()]
        graph = helper.make_graph([node], case.op, inputs, [declare("result", feed["a"], None)])
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
        session = self.runtime.InferenceSession(
            model.SerializeToString(), self.options, ["CPUExecutionProvider"]
        )
        return lambda feed: session.run(None, feed)[0], [(describe(*turn)[1],) for turn in turns]
