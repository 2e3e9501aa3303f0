"""The fastest ordinary spelling of each op in the array libraries. A call allocates its result."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.calls import ATTENTION_SCALE, UPDATE_SCALE, Function, Library, programs
from benchmarks.cases import OPTIMIZERS, Case
from benchmarks.inputs import Array

from . import head, layers, optimizers


def _stretched_axes(case: Case) -> tuple[int, ...]:
    padded = (1,) * (len(case.target) - len(case.shape)) + case.shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1)


class NumPy(Library):
    def hold(self, case: Case, table: Array) -> Any:
        if case.op in OPTIMIZERS:
            return optimizers.NumPyOptimizer(case.op, table)
        if case.op == "linear" and case.dtype == "float16":  # BLAS has no such product.
            return table.astype(np.float32)
        return head.unit(table) if case.variant == "cosine" else table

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

        def cross_entropy_grad(x: Array, labels: Array) -> Array:
            return head.loss_and_slope(x.copy(), labels)[1]

        def update(table: Array, grad: Array, ids: Array) -> Array:
            rows, sums = optimizers.summed(grad.reshape(-1, shape[1]), ids)
            table[rows] += UPDATE_SCALE / (ids.shape[1] if "bag" in case.op else 1) * sums
            return table

        if case.op in OPTIMIZERS:
            return {case.spelling: lambda grad, optimizer, ids=None: optimizer.step(grad, ids)}
        return programs(special.softmax) | {
            **head.with_numpy(case),
            **layers.with_numpy(case),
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
            "log_softmax_grad": lambda g, y: g - np.exp(y) * g.sum(axis, keepdims=True),
            "cross_entropy_and_grad": cross_entropy_grad,
            "embedding_update": update,
            "embedding_bag_update": update,
            "embedding_bag_grad": lambda g, ids: (
                counts(ids, ids.shape[1], shape[0]).T @ (g / ids.shape[1])
            ),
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

    def hold(self, case: Case, table: Any) -> Any:
        if case.op in OPTIMIZERS:
            return optimizers.torch_optimizer(self.torch, case, table)
        if case.op == "embedding_bag" and case.bits:
            return self.quantize(table, case.bits)
        return head.unit(table) if case.variant == "cosine" else table

    def quantize(self, table: Any, bits: int) -> Any:
        name = "byte" if bits == 8 else "4bit"
        return getattr(self.torch.ops.quantized, f"embedding_bag_{name}_prepack")(table)

    def spellings(self, case: Case) -> dict[str, Function]:
        torch, axis, shape = self.torch, case.axis, case.shape
        functional, aten, quantized = torch.nn.functional, torch.ops.aten, torch.ops.quantized
        future = torch.full(shape[-2:], -math.inf).triu(1) if case.variant == "causal" else None

        def cross_entropy_grad(x: Any, labels: Any) -> Any:
            leaf = x.detach().requires_grad_()
            return torch.autograd.grad(functional.cross_entropy(leaf, labels), leaf)[0]

        def shares(g: Any, ids: Any) -> Any:
            """Each id's row of the gradient."""
            if "bag" not in case.op:
                return g.flatten(0, -2)
            return (g / ids.shape[1]).repeat_interleave(ids.shape[1], 0)

        def update(table: Any, g: Any, ids: Any) -> Any:
            return table.index_add_(0, ids.ravel(), shares(g, ids), alpha=UPDATE_SCALE)

        if case.op in OPTIMIZERS:
            return {case.spelling: partial(optimizers.torch_step, torch)}
        if case.op == "embedding_bag_grad":  # Only its backward pass is timed.
            table = torch.zeros(shape, requires_grad=True)
            pooled = cache(lambda ids: functional.embedding_bag(ids, table))
            return {
                case.op: lambda g, ids: torch.autograd.grad(
                    pooled(ids), table, g, retain_graph=True
                )[0]
            }
        return {
            **head.with_torch(torch, case),
            **layers.with_torch(torch, case),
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
            "embedding_bag int4": lambda ids, table: quantized.embedding_bag_4bit_rowwise_offsets(
                table, ids
            ),
            "quantize": lambda table: self.quantize(table, case.k),
            "log_softmax_grad": lambda g, y: torch._log_softmax_backward_data(g, y, axis, y.dtype),
            "cross_entropy_and_grad": cross_entropy_grad,
            "embedding_update": update,
            "embedding_bag_update": update,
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

        def mean_loss(x: Any, table: Any, labels: Any) -> Any:
            return cross_entropy(x @ table.T, labels).mean()

        def compiled(function: Function) -> Function:
            fast = jax.jit(function)
            if case.op.endswith("_and_grad"):  # It gives (loss, gradients), and computes them all.
                return lambda *arrays: jax.block_until_ready(fast(*arrays))[1][-1]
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
            "linear": lambda x, table: x @ table.T,
            "linear ids": lambda x, table, ids: (table[ids] * x[:, None]).sum(2),
            "linear_cross_entropy": mean_loss,
            "linear_cross_entropy_and_grad": jax.value_and_grad(mean_loss, (0, 1)),
            "cross_entropy_and_grad": jax.value_and_grad(
                lambda x, labels: cross_entropy(x, labels).mean(), (0,)
            ),
            "sample": lambda x: jax.random.categorical(jax.random.key(0), x),
            "log_softmax_grad": lambda g, y: g - jnp.exp(y) * g.sum(axis, keepdims=True),
            "softmax_grad": lambda g, y: y * (g - jnp.sum(g * y, axis, keepdims=True)),
            "embedding_grad": lambda g, ids: jnp.zeros(shape, g.dtype).at[ids].add(g),
            "index_sample_grad": lambda g, index: (
                jnp.zeros(shape, g.dtype).at[jnp.arange(shape[0])[:, None], index].add(g)
            ),
            "expand_grad": lambda g: g.sum(_stretched_axes(case)),
        }
        return {name: compiled(function) for name, function in plain.items()}
