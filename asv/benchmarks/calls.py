"""How cykernels is called on each case, and the form that the peers' spellings follow."""

from collections.abc import Callable
from typing import Any

from .cases import Case
from .inputs import Array, arguments

Function = Callable[..., Any]
Turns = list[tuple[Any, ...]]
ATTENTION_SCALE = 0.125


class Library:
    """A library's ordinary spelling of each op. Only the call is timed, not the preparation."""

    def spellings(self, case: Case) -> dict[str, Function]:
        """Functions of the case's arrays, by `Case.spelling`."""
        raise NotImplementedError

    def convert(self, array: Array) -> Any:
        return array

    def pack(self, table: Any, bits: int) -> Any:
        raise NotImplementedError

    def prepare(self, case: Case) -> tuple[Function, Turns] | None:
        """The function to time and its arguments, or None if the library lacks the op."""
        function = self.spellings(case).get(case.spelling)
        if function is None:
            return None
        turns = arguments(case)
        distinct = {id(array): array for turn in turns for array in turn}
        own = {key: self.convert(array) for key, array in distinct.items()}
        if case.bits:
            table = id(turns[0][1])
            own[table] = self.pack(own[table], case.bits)
        return function, [tuple(own[id(array)] for array in turn) for turn in turns]


def programs(softmax: Function) -> dict[str, Function]:
    """Softmax between NumPy's matrix products, whose BLAS has threads of its own."""
    return {
        "attention": lambda x: softmax(x @ x.T.copy(), -1) @ x,
        "classifier": lambda x, weights: softmax(x @ weights, -1),
    }


class Cykernels(Library):
    def __init__(self) -> None:
        import cykernels

        self.ck = cykernels

    def pack(self, table: Array, bits: int) -> Any:
        return self.ck.quantize(table, bits)

    def spellings(self, case: Case) -> dict[str, Function]:
        ck, axis, shape, target = self.ck, case.axis, case.shape, case.target

        def embedding(ids: Array, table: Any) -> Any:
            return ck.embedding(ids, table)

        def bag(ids: Array, table: Any) -> Any:
            return ck.embedding_bag(ids, table, mode="sum")

        # Each name is looked up as it is called, since an older commit may lack the others.
        return programs(lambda x, axis: ck.softmax(x, axis)) | {
            "embedding": embedding,
            "embedding int8": embedding,
            "lookup_table": lambda ids, table: ck.lookup_table(ids, table),
            "lookup_table_v2": lambda ids, table: ck.lookup_table_v2(ids, table),
            "index_sample": lambda x, index: ck.index_sample(x, index),
            "expand": lambda x: ck.expand(x, target),
            "expand_as": lambda x, y: ck.expand_as(x, y),
            "expand_as_v2": lambda x: ck.expand_as_v2(x, target),
            "softmax": lambda x: ck.softmax(x, axis),
            "softmax causal": lambda x: ck.softmax(x, scale=ATTENTION_SCALE, causal=True),
            "softmax mask": lambda x, mask: ck.softmax(x, scale=ATTENTION_SCALE, mask=mask),
            "log_softmax": lambda x: ck.log_softmax(x, axis),
            "logsumexp": lambda x: ck.logsumexp(x, axis),
            "cross_entropy": lambda x, y: ck.cross_entropy(x, y, axis=axis, reduction="none"),
            "top_k": lambda x: ck.top_k(x, case.k, axis)[0],
            **dict.fromkeys(["linear", "linear int8", "linear int4"], lambda x, w: ck.linear(x, w)),
            **dict.fromkeys(["search", "search int8"], lambda x, w: ck.search(x, w, case.k)),
            "search cosine": lambda x, w: ck.search(x, w, case.k, metric="cosine"),
            "search euclidean": lambda x, w: ck.search(x, w, case.k, metric="euclidean"),
            "linear_cross_entropy": lambda x, w, y: ck.linear_cross_entropy(x, w, y),
            "sample": lambda x: ck.sample(x, rng=0),
            "sample top-p": lambda x: ck.sample(x, top_k=case.k or None, top_p=0.9, rng=0),
            "embedding_bag": bag,
            "embedding_bag int8": bag,
            "embedding_bag int4": bag,
            "quantize": lambda table: ck.quantize(table, case.k),
            "softmax_grad": lambda g, y: ck.softmax_grad(g, y, axis),
            "log_softmax_grad": lambda g, y: ck.log_softmax_grad(g, y, axis),
            "cross_entropy_and_grad": lambda x, y: ck.cross_entropy_and_grad(x, y, axis=axis),
            "embedding_grad": lambda g, ids: ck.embedding_grad(g, ids, shape[0]),
            "embedding_grad sparse": lambda g, ids: ck.embedding_grad(
                g, ids, shape[0], sparse=True
            ),
            "embedding_bag_grad": lambda g, ids: ck.embedding_bag_grad(g, ids, shape[0]),
            "embedding_bag_grad sparse": lambda g, ids: ck.embedding_bag_grad(
                g, ids, shape[0], sparse=True
            ),
            "index_sample_grad": lambda g, index: ck.index_sample_grad(g, index, shape[1]),
            "expand_grad": lambda g: ck.expand_grad(g, shape),
            "embedding_update": lambda w, g, ids: ck.embedding_update(w, g, ids, scale=-1e-3),
            "embedding_bag_update": lambda w, g, ids: ck.embedding_bag_update(
                w, g, ids, scale=-1e-3
            ),
        }
