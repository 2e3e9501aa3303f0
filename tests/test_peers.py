"""Agreement with PyTorch and its autograd, Faiss and transformers: `pytest -m peers`."""

from pathlib import Path

import numpy as np
import pytest
from arrays import normal
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

pytestmark = pytest.mark.peers
every_depth = pytest.mark.parametrize("bits", [8, 4])


@pytest.fixture
def torch():
    # Not at the top: the default run collects this file, and must not load PyTorch's OpenMP.
    return pytest.importorskip("torch")


@pytest.fixture
def agree(torch, rng):
    def agree(x, theirs, ours, our_grad):
        """Compare ``ours`` and ``our_grad(grad)`` with ``theirs(x)`` and its autograd."""
        x = torch.tensor(x, requires_grad=True)
        y = theirs(x)
        grad = normal(rng, tuple(y.shape), float)
        y.backward(torch.tensor(grad))
        assert_allclose(ours, y.detach().numpy(), rtol=1e-11, atol=1e-13, strict=True)
        assert_allclose(our_grad(grad), x.grad.numpy(), rtol=1e-11, atol=1e-13, strict=True)

    return agree


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax(torch, agree, rng, name, axis):
    x, mask = normal(rng, (5, 19, 131), float, 3), normal(rng, (19, 131), float)
    y = getattr(ck, name)(x, axis, scale=0.3, mask=mask)
    agree(
        x,
        lambda x: getattr(torch, name)(0.3 * x + torch.tensor(mask), axis),
        y,
        lambda grad: getattr(ck, f"{name}_grad")(grad, y, axis, scale=0.3),
    )


def test_causal_softmax(torch, rng):
    q, k, v = normal(rng, (3, 2, 33, 16), float)
    attention = torch.nn.functional.scaled_dot_product_attention
    want = attention(*map(torch.tensor, (q, k, v)), is_causal=True)
    assert_allclose(ck.softmax(q @ k.mT, scale=0.25, causal=True) @ v, want, atol=1e-13)


@pytest.mark.parametrize("kind", ["plain", "causal", "bool mask", "float mask"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_attention(torch, rng, kind, dtype):
    shapes = [(2, 6, 150, 20), (2, 3, 150, 20), (2, 3, 150, 9), (2, 1, 150, 150)]
    q, k, v, added = (normal(rng, shape, dtype) for shape in shapes)
    mask, causal = {"bool mask": added > 0, "float mask": added}.get(kind), kind == "causal"
    arrays = (None if each is None else torch.tensor(each) for each in (q, k, v, mask))
    attention = torch.nn.functional.scaled_dot_product_attention
    want = attention(*arrays, is_causal=causal, enable_gqa=True).numpy()
    got = ck.attention(q, k, v, mask=mask, causal=causal)
    assert_allclose(got, want, atol=50 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_and_activations(torch, rng, dtype):
    x, (w, b) = normal(rng, (5, 7, 131), dtype, 3), normal(rng, (2, 131), dtype)
    functional, (tx, tw, tb) = torch.nn.functional, map(torch.tensor, (x, w, b))
    for got, want in [
        (ck.layer_norm(x, w, b), functional.layer_norm(tx, [131], tw, tb)),
        (ck.rms_norm(x, w), functional.rms_norm(tx, [131], tw, 1e-6)),
        (ck.gelu(x), functional.gelu(tx)),
        (ck.gelu(x, approximate="tanh"), functional.gelu(tx, approximate="tanh")),
        (ck.silu(x), functional.silu(tx)),
    ]:
        assert_allclose(got, want.numpy(), rtol=0, atol=40 * np.finfo(dtype).eps, strict=True)


def test_rotary_embedding_is_that_of_transformers(torch, rng):
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    x, positions = torch.tensor(normal(rng, (1, 4, 30, 16))), torch.arange(5, 35)
    config = llama.LlamaConfig(hidden_size=64, num_attention_heads=4)
    cos, sin = llama.LlamaRotaryEmbedding(config)(x, positions[None])
    want, _ = llama.apply_rotary_pos_emb(x, x, cos, sin)
    assert_allclose(ck.rotary_embedding(x, positions), want, atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1])
def test_logsumexp_and_top_k(torch, rng, axis):
    x = torch.tensor(normal(rng, (40, 1000), float))
    assert_allclose(ck.logsumexp(x, axis), torch.logsumexp(x, axis), rtol=1e-13)
    assert_array_equal(ck.top_k(x, 17, axis), [part.numpy() for part in torch.topk(x, 17, axis)])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(30, 1000), (4, 21, 9)])
def test_cross_entropy(torch, agree, rng, reduction, smoothing, shape):
    x, labels = (
        normal(rng, shape, float, 3),
        torch.tensor(rng.integers(0, 5, shape[:1] + shape[2:])),
    )
    options = {"reduction": reduction, "label_smoothing": smoothing, "ignore_index": 2}
    options["weight"] = torch.tensor(rng.uniform(0.5, 2, shape[1]))
    agree(
        x,
        lambda x: torch.nn.functional.cross_entropy(x, labels, **options),
        ck.cross_entropy(x, labels, axis=1, **options),
        lambda grad: ck.cross_entropy_and_grad(x, labels, grad=grad, axis=1, **options)[1],
    )


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(30, 1000), (4, 21, 9)])
def test_cross_entropy_of_probabilities(torch, agree, rng, reduction, smoothing, shape):
    x, labels = normal(rng, shape, float, 3), torch.tensor(normal(rng, shape, float)).softmax(1)
    options = {"reduction": reduction, "label_smoothing": smoothing}
    options["weight"] = torch.tensor(rng.uniform(0.5, 2, shape[1]))
    agree(
        x,
        lambda x: torch.nn.functional.cross_entropy(x, labels, **options),
        ck.cross_entropy(x, labels, axis=1, **options),
        lambda grad: ck.cross_entropy_and_grad(x, labels, grad=grad, axis=1, **options)[1],
    )


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), ("f8", 1e-12)])
def test_linear_and_its_loss(torch, rng, reduction, smoothing, dtype, rtol):
    x, table, bias = (
        torch.tensor(normal(rng, shape, dtype)) for shape in [(30, 19), (5000, 19), 5000]
    )
    labels = torch.tensor(rng.choice([0, 2, 1234, 4999], 30))
    options = {"reduction": reduction, "label_smoothing": smoothing, "ignore_index": 2}
    options["weight"] = torch.tensor(rng.uniform(0.5, 2, 5000).astype(dtype))
    logits = torch.nn.functional.linear(x, table, bias)
    assert_allclose(ck.linear(x, table, bias), logits.numpy(), atol=10 * rtol, strict=True)
    want = torch.nn.functional.cross_entropy(logits, labels, **options)
    got = ck.linear_cross_entropy(x, table, labels, linear_bias=bias, **options)
    assert_allclose(got, want.numpy(), rtol=rtol, strict=True)


@pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
@pytest.mark.parametrize(("queries", "k"), [(1, 100), (50, 10)])
def test_search_is_faiss_exact_search(rng, metric, queries, k):
    faiss = pytest.importorskip("faiss")
    x, table = normal(rng, (queries, 48)), normal(rng, (20_000, 48))
    found = ck.search(x, table, k, metric=metric)
    if metric == "cosine":
        faiss.normalize_L2(x)
        faiss.normalize_L2(table)
    index = (faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP)(48)
    index.add(table)
    values, indices = index.search(x, k)
    assert_array_equal(found.indices, indices, strict=True)
    assert_allclose(found.values, values**0.5 if metric == "euclidean" else values, rtol=1e-5)


@pytest.mark.parametrize(("metric", "threshold"), [("dot", 60), ("euclidean", 9)])
def test_range_search_is_faiss_range_search(rng, metric, threshold):
    faiss = pytest.importorskip("faiss")
    # Whole numbers have exact scores, and Faiss' test is strict.
    x, table = (rng.integers(-3, 4, (count, 24)).astype(np.float32) for count in (50, 20_000))
    index = (faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP)(24)
    index.add(table)
    offsets, values, indices = index.range_search(x, 81.5 if metric == "euclidean" else 59.5)
    found = ck.range_search(x, table, threshold, metric=metric)
    assert offsets[-1] > 500
    assert_array_equal(found.offsets, offsets)
    values = np.sqrt(values) if metric == "euclidean" else values
    queries = np.repeat(np.arange(50), np.diff(found.offsets))
    order = np.lexsort((indices, values if metric == "euclidean" else -values, queries))
    assert_array_equal(found[:2], [values[order], indices[order]])


@pytest.mark.parametrize("tokens", [12, 500])
@pytest.mark.parametrize(
    "options",
    [
        {"top_k": 9},
        {"top_p": 0.8},
        {"min_p": 0.05},
        {"temperature": 1.7, "top_k": 10, "top_p": 0.9, "min_p": 0.2},
    ],
    ids=str,
)
def test_sample_keeps_the_tokens_that_transformers_keeps(torch, rng, tokens, options):
    transformers = pytest.importorskip("transformers")
    warpers = {
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    logits = normal(rng, (5, tokens), spread=2)
    scores = torch.tensor(logits)
    for name, value in options.items():
        scores = warpers[name](value)(None, scores)
    for row, kept in zip(logits, scores.isfinite().numpy(), strict=True):
        ids = ck.sample(np.broadcast_to(row, (20_000, tokens)), rng=rng, **options)
        assert_array_equal(np.unique(ids), np.flatnonzero(kept))


def test_embedding(torch, agree, rng):
    table, ids = normal(rng, (50, 19), float), torch.tensor(rng.integers(0, 50, (8, 40)))
    table[-3] = 0  # PyTorch returns the stored padding row
    agree(
        table,
        lambda table: torch.nn.functional.embedding(ids, table, -3),
        ck.embedding(ids, table, -3),
        lambda grad: ck.embedding_grad(grad, ids, 50, -3),
    )


@pytest.mark.parametrize(("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False)])
def test_embedding_bag(torch, agree, rng, mode, weighted):
    table, ids = normal(rng, (20, 19), float), torch.tensor(rng.integers(0, 20, 300))
    options = {"offsets": torch.tensor([0, 0, 1, 40, 300]), "include_last_offset": True}
    options |= {"mode": mode, "padding_idx": 3}
    options["per_sample_weights"] = torch.tensor(normal(rng, 300, float)) if weighted else None
    agree(
        table,
        lambda table: torch.nn.functional.embedding_bag(ids, table, **options),
        ck.embedding_bag(ids, table, **options),
        lambda grad: ck.embedding_bag_grad(grad, ids, 20, **options),
    )


def test_embedding_bag_max(torch, rng):
    table, ids = torch.tensor(normal(rng, (20, 19))), torch.tensor(rng.integers(0, 20, 50))
    arguments = ids, table, torch.tensor([0, 0, 1, 40])
    want = torch.nn.functional.embedding_bag(*arguments, mode="max")
    assert_array_equal(ck.embedding_bag(*arguments, mode="max"), want)


@pytest.mark.parametrize("bags", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        ("SGD", "SGD", {}),
        ("Adagrad", "Adagrad", {"eps": 1e-3, "initial_accumulator_value": 0.1}),
        ("Adam", "SparseAdam", {"betas": (0.8, 0.9), "eps": 1e-14}),  # It places eps elsewhere.
    ],
)
def test_optimisers_follow_the_sparse_ones(torch, rng, bags, ours, theirs, options):
    table, functional = normal(rng, (200, 19), float), torch.nn.functional
    parameter = torch.tensor(table, requires_grad=True)
    ours = getattr(ck.optim, ours)(table, 0.1, **options)
    theirs = getattr(torch.optim, theirs)([parameter], 0.1, **options)
    for _ in range(8):
        ids = torch.tensor(rng.zipf(1.3, (8, 20)) % 200)
        look_up = functional.embedding_bag if bags else functional.embedding
        y = look_up(ids, parameter, padding_idx=2, sparse=True)
        grad = normal(rng, tuple(y.shape), float)
        theirs.zero_grad()
        y.backward(torch.tensor(grad))
        with torch.sparse.check_sparse_tensor_invariants():
            theirs.step()
        (ours.bag_step if bags else ours.step)(grad, ids, padding_idx=2)
        assert_allclose(table, parameter.detach(), atol=1e-9)


@pytest.mark.parametrize(("ours", "theirs"), [("SGD", "SGD"), ("Adam", "AdamW")])
@pytest.mark.parametrize(("dtype", "atol"), [("f4", 2e-5), ("f8", 1e-12)])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_training_a_head_follows_autograd(torch, rng, ours, theirs, dtype, atol, reduction):
    """The optimisers change tensors here, and their steps are dense."""
    arrays = [normal(rng, shape, dtype, 0.5) for shape in [(30, 19), (600, 19), 600]]
    x, table, bias = tensors = [torch.tensor(each) for each in arrays]
    parameters = [torch.tensor(each, requires_grad=True) for each in arrays]
    settings = {"lr": 0.01, "weight_decay": 0.1} | ({"eps": 1e-3} if ours == "Adam" else {})
    ours = [getattr(ck.optim, ours)(each, **settings) for each in tensors]
    theirs = getattr(torch.optim, theirs)(parameters, **settings)
    options = {"reduction": reduction, "label_smoothing": 0.1, "ignore_index": 2}
    options["weight"] = torch.tensor(rng.uniform(0.5, 2, 600).astype(dtype))
    for _ in range(8):
        labels = torch.tensor(rng.choice([0, 2, 123, 599], 30))
        logits = torch.nn.functional.linear(*parameters)
        want = torch.nn.functional.cross_entropy(logits, labels, **options)
        grad = torch.tensor(normal(rng, tuple(want.shape), dtype))
        theirs.zero_grad()
        want.backward(grad)
        loss, *grads = ck.linear_cross_entropy_and_grad(
            x, table, labels, grad=grad, linear_bias=bias, **options
        )
        assert_allclose(loss, want.detach().numpy(), rtol=atol, strict=True)
        theirs.step()
        for optimizer, got, parameter in zip(ours, grads, parameters, strict=True):
            assert_allclose(got, parameter.grad.numpy(), atol=10 * atol, strict=True)
            optimizer.step(got)
            assert_allclose(optimizer.weight, parameter.detach(), atol=atol)


@pytest.mark.parametrize("name", ["embedding", "embedding_bag"])
def test_sparse_gradient_and_a_step_of_sgd(torch, rng, name):
    table, ids = normal(rng, (500, 19), float), torch.tensor(rng.integers(0, 500, (8, 40)))
    parameter = torch.tensor(table, requires_grad=True)
    y = getattr(torch.nn.functional, name)(ids, parameter, sparse=True)
    grad = normal(rng, tuple(y.shape), float)
    y.backward(torch.tensor(grad))
    rows, values = getattr(ck, f"{name}_grad")(grad, ids, 500, sparse=True)
    assert_array_equal(rows, parameter.grad.coalesce().indices()[0])
    assert_allclose(values, parameter.grad.coalesce().values(), atol=1e-13)

    torch.optim.SGD([parameter], lr=0.1).step()
    getattr(ck, f"{name}_update")(table, grad, ids, scale=-0.1)
    assert_allclose(table, parameter.detach(), atol=1e-13)


@pytest.mark.parametrize("axis", [0, 1])
def test_index_sample(torch, agree, rng, axis):
    x, index = normal(rng, (30, 30), float), torch.tensor(rng.integers(0, 30, (30, 30)))
    agree(
        x,
        lambda x: torch.gather(x, axis, index),
        ck.index_sample(x, index, axis),
        lambda grad: ck.index_sample_grad(grad, index, 30, axis),
    )


def test_expand(agree, rng):
    x, shape = normal(rng, (3, 1, 19), float), (2, -1, 7, 19)
    agree(x, lambda x: x.expand(shape), ck.expand(x, shape), lambda g: ck.expand_grad(g, x.shape))


def quantized_op(torch, bits, suffix):
    return getattr(torch.ops.quantized, f"embedding_bag_{'byte' if bits == 8 else '4bit'}_{suffix}")


@every_depth
def test_stored_tables_are_pytorchs(torch, bits):
    data = Path(__file__).parent / "data"
    packed = quantized_op(torch, bits, "prepack")(torch.tensor(np.load(data / "weight.npy")))
    assert_array_equal(np.load(data / f"table_{bits}bit.npy"), packed.numpy(), strict=True)


@every_depth
@pytest.mark.parametrize("width", [2, 38, 64, 770])
def test_quantized_tables_are_the_same_bytes(torch, rng, setting, bits, width):
    spreads, centres = 10 ** rng.uniform(-9, 3, (500, 1)), rng.choice([0, 1, -300.1], (500, 1))
    weight = (normal(rng, (500, width)) * spreads + centres).astype(np.float32)
    weight[0], weight[1] = 0, 0.3
    theirs = quantized_op(torch, bits, "prepack")(torch.tensor(weight))
    assert_array_equal(ck.quantize(weight, bits).data, theirs.numpy(), strict=True)


@every_depth
def test_quantized_tables_pass_both_ways(torch, rng, bits):
    weight, ids = torch.tensor(normal(rng, (50, 38))), torch.tensor(rng.integers(0, 50, 60))
    offsets = torch.tensor([0, 7, 7, 30])
    ours = ck.quantize(weight, bits)
    theirs = ck.QuantizedTable(quantized_op(torch, bits, "prepack")(weight), bits)
    unpacked = quantized_op(torch, bits, "unpack")(torch.tensor(ours.data))
    pooled = quantized_op(torch, bits, "rowwise_offsets")(torch.tensor(ours.data), ids, offsets)
    assert_allclose(theirs.dequantize(), unpacked, atol=1e-6)
    assert_allclose(ck.embedding_bag(ids, theirs, offsets, mode="sum"), pooled, atol=2e-5)
