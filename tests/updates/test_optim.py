"""The optimisers. test_peers.py follows PyTorch's, and the fuzzer draws awkward arguments."""

import copy
import inspect
import itertools
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from arrays import FLOATS, WRITABLE_LAYOUTS, fenced, fortran, normal, strided
from harness import SETTINGS, assert_same_bits, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from optimizers import KINDS, check_step

import cykernels as ck
from cykernels import optim

every_kind = pytest.mark.parametrize("kind", KINDS)
HALVES = FLOATS[:2]
DATA = Path(__file__).parents[1] / "data"


def snapshot(optimizer):
    return {"weight": optimizer.weight.copy(), **optimizer.state_dict()}


def assert_same_run(got, want):
    assert got.keys() == want.keys()
    for key in want:
        assert_same_bits(got[key].astype(want[key].dtype), want[key])


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("width", [1, 3, 7, 16, 37, 300])
def test_steps_on_every_target_and_the_same_bits_on_any_threads(rng, kind, dtype, width):
    table, grad = normal(rng, (90, width), dtype), normal(rng, (600, width))
    ids, first = rng.zipf(1.3, 600) % 90, {}
    for setting in SETTINGS:
        optimizer = KINDS[kind](table.copy(), lr=0.1, weight_decay=0.01)
        is_checked = setting.target not in first
        with setting.applied():
            for method, *arguments in [
                ("step", grad, ids, 1),
                ("bag_step", grad[:50], ids.reshape(50, 12)),
                ("step", grad[:90], None),
            ]:
                if is_checked:
                    check_step(optimizer, method, *arguments)
                else:
                    getattr(optimizer, method)(*arguments)
        assert_same_run(snapshot(optimizer), first.setdefault(setting.target, snapshot(optimizer)))


@every_kind
@pytest.mark.parametrize("width", [1, 20])
def test_a_table_beyond_the_cache(rng, setting, kind, width):
    table = np.zeros((140_000 // width, width), np.float32)
    ids = np.append(rng.integers(0, len(table), 1500), [0, len(table) - 1])
    check_step(KINDS[kind](table), "step", normal(rng, (len(ids), width)), ids)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("row_shape", [(), (21,), (3, 5)])
def test_layouts_and_dense_steps_change_no_bit(rng, kind, dtype, row_shape):
    table, grad = normal(rng, (9, *row_shape), dtype), normal(rng, (9, *row_shape))

    def train(table, grad, every_id):
        optimizer = KINDS[kind](table, lr=0.01)
        optimizer.step(grad[:3], [7, 2, 7])
        optimizer.step(grad, every_id)
        return snapshot(optimizer)

    want = train(table.copy(), grad, np.arange(9))
    for layout in [np.copy, *WRITABLE_LAYOUTS]:
        assert_same_run(train(layout(table), layout(grad), None), want)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("side", ["start", "end"])
def test_no_byte_outside_the_table_is_touched(rng, kind, dtype, side):
    for setting, width in itertools.product(SETTINGS[::5], [1, 2, 5, 15, 17]):
        table, grad = (fenced(normal(rng, (3, width), dtype), side) for _ in range(2))
        with setting.applied():
            check_step(KINDS[kind](table), "step", grad, [2, 0, 2])
            check_step(KINDS[kind](table), "step", grad)


@every_kind
def test_a_dense_step_in_many_blocks_and_with_padding(rng, setting, kind):
    optimizer, grad = KINDS[kind](normal(rng, (3001, 3))), normal(rng, (3001, 3))
    check_step(optimizer, "step", grad)
    check_step(optimizer, "step", strided(grad), None, -2)


@every_kind
@pytest.mark.parametrize("ids", [None, [2, 1, 0, 3]])
def test_the_gradient_may_be_the_table(rng, kind, ids):
    table = normal(rng, (4, 4))
    check_step(KINDS[kind](table, lr=1), "step", table.T, ids)


def test_repeated_ids_take_one_step_with_their_sum():
    table = np.zeros((1, 1))
    optim.Adagrad(table, 1).step([[1], [1]], [0, 0])
    assert_allclose(table, -1)


def test_a_row_with_a_zero_gradient_has_occurred():
    table = np.ones((3, 1))
    optimizer = optim.Adam(table, 0.5, betas=(0.5, 0.5), eps=0, weight_decay=1)
    optimizer.step([[1]], [0])
    optimizer.step([[0], [0]], [0, 1])
    assert_allclose(table[:, 0], [-0.5 * 3**-0.5, 0.5, 1])


@pytest.mark.parametrize("kind", ["Adagrad", "rowwise", "Adam"])
@pytest.mark.parametrize("width", [1, 20])
def test_no_gradient_and_no_eps_is_no_step(kind, width):
    table = np.ones((1, width), np.float32)
    KINDS[kind](table, lr=100, eps=0).step(np.zeros((1, width)), [0])
    assert_array_equal(table, 1)


@every_kind
def test_a_step_that_names_no_row_only_counts(kind):
    optimizer = KINDS[kind](np.ones((3, 2)), weight_decay=0.5)
    check_step(optimizer, "step", np.ones((2, 2)), [1, 1], 1)
    check_step(optimizer, "step", np.ones((0, 2)), [])
    check_step(optimizer, "bag_step", np.ones((2, 2)), [[], [2]], padding_idx=-1)
    assert optimizer.step_count == 3
    assert_array_equal(optimizer.weight, 1)
    for shape in [(0, 2), (2, 0)]:
        check_step(KINDS[kind](np.ones(shape)), "step", np.ones(shape))


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_infinity(setting, kind, dtype):
    optimizer = KINDS[kind](np.array([[nan, inf, -inf, 1], [1] * 4, [1] * 4], dtype))
    for _ in range(2):
        check_step(optimizer, "step", [[1] * 4, [0, 1, inf, -inf], [nan, 1, 1, 1]], [0, 1, 2])


@pytest.mark.parametrize(
    ("betas", "grads"), [((0.9, 0.999), [2e19, 1]), ((0, 0), [10, 0.001]), ((0, 0), [1e30, 1])]
)
@pytest.mark.parametrize("width", [1, 20])
def test_adam_after_a_much_larger_gradient(setting, betas, grads, width):
    table = np.ones((1, width), np.float32)
    optimizer = optim.Adam(table, betas=betas)
    for grad in grads:
        optimizer.step(np.full((1, width), grad), [0])
    assert_allclose(table, 0.99833 if betas[0] else 0.998, atol=1e-6)


@pytest.mark.parametrize("kind", ["Adagrad", "rowwise", "Adam"])
@pytest.mark.parametrize(("dtype", "size"), [("f4", 2e19), ("f4", 3e38), ("f8", 1e308)])
def test_a_first_step_has_the_size_lr_however_large_the_gradient(setting, kind, dtype, size):
    table = np.ones((1, 37), dtype)
    KINDS[kind](table, lr=0.25).step(np.full((2, 37), size, dtype), [0, 0])
    assert_allclose(table, 0.75, rtol=1e-6)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_finite_gradient_never_turns_a_finite_weight_into_nan(rng, kind, dtype):
    largest = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32).max
    sizes = np.array([0, 1e-44, 1e-25, 1e-19, 1, 2e19, largest], largest.dtype)
    for _ in range(40):
        table = normal(rng, (3, rng.choice([1, 20])), dtype)
        optimizer = KINDS[kind](table, weight_decay=rng.choice([0, 1, 9e37]))
        if kind != "SGD":
            optimizer.eps = rng.choice([0, 1e-8])
        if kind == "Adam":
            optimizer.betas = rng.choice([0, 0.9, 1 - 1e-12], 2)
        for _ in range(6):
            optimizer.lr, shape = rng.choice([0, 0.1, 9e37]), (4, table.shape[1])
            optimizer.step(rng.choice([*sizes, *-sizes], shape), [0, 1, 1, 2])
            assert not np.isnan(table).any()
            table[np.isinf(table)] = 0


@pytest.mark.parametrize("kind", ["Adagrad", "rowwise", "Adam"])
def test_a_gradient_whose_square_underflows_takes_no_huge_step(kind):
    table = np.zeros((60, 1), np.float32)
    optimizer = KINDS[kind](table, lr=1, eps=0)
    for _ in range(10):
        optimizer.step(np.geomspace(1e-40, 1e-15, 60)[:, None])
    assert -10.001 < table.min() <= table.max() <= 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_what_decays_reaches_zero_and_not_a_subnormal(setting, dtype):
    table = np.full((1, 20), 100 * np.finfo(dtype).tiny)
    adam, sgd = optim.Adam(table, 0, betas=(0.9, 0.9)), optim.SGD(table, 1, weight_decay=0.1)
    adam.load_state_dict(adam.state_dict() | {"exp_avg": -table, "exp_avg_sq": table})
    for _ in range(60):
        adam.step(0 * table), sgd.step(0 * table)
    assert_array_equal([table, adam.state_dict()["exp_avg"], adam.state_dict()["exp_avg_sq"]], 0)


# Half precision


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_small_steps_add_up_in_half_precision(setting, dtype):
    table = np.ones((2, 2000), dtype)
    optimizer, grad = optim.SGD(table, 1), np.full((1, 2000), 2.0**-13, np.float32)
    for _ in range(1024):
        optimizer.step(grad, [1])
    assert table[1].astype(float).mean() == pytest.approx(0.875, abs=0.002)
    assert table[1].astype(float).std() < 0.03  # Steps and elements get independent bits.
    assert_array_equal(table[0], 1)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("start", [0, 1e-7, -5e-5, 2.0**-14, 1, -3, 6e4])
@pytest.mark.parametrize("share", [0.25, -0.9])
def test_rounding_takes_a_neighbour_with_the_right_odds(setting, dtype, start, share):
    start = dtype.type(start or (0 if dtype == np.float16 else 1e-30))
    neighbour = float(np.nextafter(start, dtype.type(share * inf)))
    table = np.full((100, 200), start)
    optim.SGD(table, 1).step(np.full(table.shape, (float(start) - neighbour) * abs(share)))
    assert set(table.astype(float).flat) == {float(start), neighbour}
    assert np.mean(table != start) == pytest.approx(abs(share), abs=0.015)


@pytest.mark.parametrize(
    ("dtype", "start", "step", "decay"),
    [
        *(("f2", 1, step, 0) for step in (1e-6, -1e-6, 1e-8, -2e-8)),
        *(("bfloat16", -1, step, 0) for step in (1e-6, -1e-6, 5e-8)),
        ("f2", 0, 1e-12, 0),
        ("f2", 1, 0, 1e-8),
    ],
)
def test_steps_that_float32_would_round_are_unbiased(dtype, start, step, decay):
    table = np.full((1000, 1000), start, dtype)
    optimizer, grad = optim.SGD(table, 1, weight_decay=decay), np.full(table.shape, step, "f4")
    n_steps = 100
    for _ in range(n_steps):
        optimizer.step(grad)
    moved = start - table.astype(float).mean()
    tolerance = 0.025 if abs(step) == 1e-6 else 0.12  # Each is 3 standard deviations or more.
    assert moved == pytest.approx(n_steps * (step + decay), rel=tolerance, abs=0)


def test_random_bits_follow_the_seed_and_not_the_target():
    def moved(seed, setting=SETTINGS[0]):
        table = np.ones((10, 999), np.float16)
        with setting.applied():
            optim.SGD(table, 1, seed=seed).step(np.full(table.shape, 2.0**-12))
        return table != 1

    assert_array_equal(moved(1), moved(1, SETTINGS[-1]))
    assert np.mean(moved(1) == moved(2)) == pytest.approx(0.5, abs=0.03)


# Saving


def train(optimizer, steps):
    for step in steps:
        optimizer.step(np.arange(6.0).reshape(2, 3) - step, [step % 4, 1])
        optimizer.lr *= 0.5
    return snapshot(optimizer)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_resumed_run_has_the_same_bits(rng, tmp_path, kind, dtype):
    first = KINDS[kind](normal(rng, (4, 3), dtype), lr=0.3, weight_decay=0.1, seed=2**63 + 1)
    train(first, range(3))
    state, table = first.state_dict(), first.weight.copy()
    others = [pickle.loads(pickle.dumps(first)), copy.deepcopy(first), KINDS[kind](fortran(table))]
    want = train(first, range(3, 6))
    np.savez(tmp_path / "state.npz", **state)  # Later steps have not reached it.
    with np.load(tmp_path / "state.npz") as file:
        others[-1].load_state_dict(file)
    for other in others:
        assert_same_run(train(other, range(3, 6)), want)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_books_checkpoint_resumes_in_the_same_table(rng, tmp_path, kind, dtype):
    table = normal(rng, (8, 3), dtype)[::2]
    optimizer = KINDS[kind](table)
    train(optimizer, range(3))
    np.savez(tmp_path / "run.npz", table=table, **optimizer.state_dict())
    unpickled, want = pickle.loads(pickle.dumps(optimizer)), train(optimizer, range(3, 6))
    with np.load(tmp_path / "run.npz") as saved:
        optimizer.load_state_dict(saved)
        unpickled.weight = table
        for resumed in (optimizer, unpickled):
            table[...] = saved["table"].view(table.dtype)
            assert_same_run(train(resumed, range(3, 6)) | {"weight": table}, want)


@every_kind
def test_what_version_1_saved_still_resumes(kind):
    """Each file is from two steps of `train`, on ones."""
    want = train(KINDS[kind](np.ones((4, 3), np.float32), lr=0.3, weight_decay=0.1), range(3))
    unpickled = pickle.loads((DATA / "optimizers.pickle").read_bytes())[kind]
    loaded = KINDS[kind](unpickled.weight.copy())
    with np.load(DATA / f"state_{kind}.npz") as file:
        loaded.load_state_dict(file)
    for optimizer in (unpickled, loaded):
        for key, value in train(optimizer, [2]).items():
            assert_allclose(value, want[key], rtol=1e-5)


@pytest.mark.parametrize(
    ("error", "words", "change"),
    [
        (TypeError, "state_dict()", lambda state: list(state)),
        (ValueError, "version 2", lambda state: state | {"version": 2}),
        (ValueError, "same kind", lambda state: optim.SGD(np.ones((4, 3)), 1).state_dict()),
        (ValueError, "exp_avg_sq has shape", lambda state: state | {"exp_avg_sq": np.ones(3)}),
        (TypeError, "exp_avg has dtype", lambda state: state | {"exp_avg": np.ones((4, 3), "c8")}),
        (ValueError, "betas", lambda state: state | {"betas": [1, 1]}),
        (ValueError, "step_count", lambda state: state | {"step_count": -1}),
    ],
)
def test_a_bad_state_changes_nothing(error, words, change):
    optimizer = optim.Adam(np.ones((4, 3)))
    state, before = optimizer.state_dict(), train(optimizer, range(2))
    with raises(error, "Adam.load_state_dict", words):
        optimizer.load_state_dict(change(state))
    assert_same_run(snapshot(optimizer), before)


@every_kind
def test_another_optimisers_state_is_refused(kind):
    for other in set(KINDS) - {kind}:
        with raises(ValueError, f"{type(KINDS[kind](np.ones(1))).__name__}.load_state_dict"):
            KINDS[kind](np.ones((4, 3))).load_state_dict(KINDS[other](np.ones((4, 3))).state_dict())


# Attributes

OPTIONS = {"lr": 0.3, "weight_decay": 0.5, "seed": 7, "eps": 0.1, "betas": (0.5, 0.25)}


@pytest.mark.parametrize("name", optim.__all__)
def test_an_assigned_option_acts_as_the_constructors(name):
    make = getattr(optim, name)
    options = {k: v for k, v in OPTIONS.items() if k in inspect.signature(make).parameters}
    assigned = make(np.ones((4, 3), np.float16), 1)
    for key in OPTIONS.keys() - options:
        with pytest.raises(AttributeError):
            setattr(assigned, key, OPTIONS[key])
    for key, value in options.items():
        setattr(assigned, key, value)
        with raises(ValueError, name, key):
            setattr(assigned, key, -1)
        assert getattr(assigned, key) == value
    want = train(make(np.ones((4, 3), np.float16), **options), range(3))
    assert_same_run(train(assigned, range(3)), want)


def test_other_names_cannot_be_assigned():
    optimizer = optim.Adagrad(np.ones(2), initial_accumulator_value=3, rowwise=True)
    assert (optimizer.initial_accumulator_value, optimizer.rowwise) == (3, True)
    for name in ("rowwise", "initial_accumulator_value", "step_count", "learning_rate"):
        with pytest.raises(AttributeError):
            setattr(optimizer, name, 1)


@every_kind
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_grown_table_trains_as_if_it_had_always_had_its_rows(rng, kind, dtype):
    options = {"initial_accumulator_value": 0.5} if kind in ("Adagrad", "rowwise") else {}
    table = normal(rng, (6, 3), dtype)
    small, large = (KINDS[kind](each.copy(), **options) for each in (table[:4], table))
    train(small, range(3)), train(large, range(3))
    grown = pickle.loads(pickle.dumps(small))
    grown.weight = fortran(np.concatenate([small.weight, table[4:]]))
    for optimizer in (grown, large):
        optimizer.step(np.ones((2, 3)), [5, 1])
    assert_same_run(snapshot(grown), snapshot(large))


@pytest.mark.parametrize(
    ("error", "words", "table"),
    [
        (ValueError, "more rows", np.ones((3, 3))),
        (ValueError, "(4, 3)", np.ones((5, 2))),
        (TypeError, "float64", np.ones((4, 3), "f4")),
        (ValueError, "read-only", np.broadcast_to(1.0, (4, 3))),
    ],
)
def test_a_table_that_does_not_fit_changes_nothing(error, words, table):
    optimizer = optim.Adam(np.ones((4, 3)))
    before = train(optimizer, range(2))
    with raises(error, "Adam", "weight", words):
        optimizer.weight = table
    assert_same_run(snapshot(optimizer), before)


# Errors, and all or nothing


@pytest.mark.parametrize("name", optim.__all__)
def test_bad_options(name):
    make = getattr(optim, name)
    for key in list(inspect.signature(make).parameters)[1:]:
        for value in (-1, nan, inf, "1", None, (0.5, 1)):
            with raises((TypeError, ValueError), name, key):
                make(np.ones((2, 2)), **{"lr": 1, key: value})
    with raises(ValueError, name, "lr is -1"):
        make(np.ones((2, 2)), 1).lr = -1


@pytest.mark.parametrize(
    ("error", "words", "table"),
    [
        (TypeError, "in place", [[1.0]]),
        (TypeError, "quantised", ck.quantize(np.eye(2))),
        (TypeError, "int64", np.ones((2, 2), np.int64)),
        (ValueError, "read-only", np.broadcast_to(1.0, (2, 2))),
        (ValueError, "axis of rows", np.ones(())),
    ],
)
def test_bad_tables(error, words, table):
    with raises(error, "Adam", "weight", words):
        optim.Adam(table)


@every_kind
@pytest.mark.parametrize(
    ("error", "words", "method", "arguments"),
    [
        (IndexError, "ids[1] is 4", "step", (np.ones((2, 3)), [0, 4])),
        (IndexError, "ids[0, 1] is -1", "bag_step", (np.ones((1, 3)), [[0, -1]])),
        (ValueError, "offsets", "bag_step", (np.ones((2, 3)), [0, 1], [0, 3])),
        (ValueError, "grad", "step", (np.ones((2, 2)), [0, 1])),
        (ValueError, "without ids", "step", (np.ones((2, 3)),)),
        (ValueError, "padding_idx", "step", (np.ones((4, 3)), None, 4)),
        (TypeError, "complex", "step", (np.ones((4, 3), complex),)),
    ],
)
def test_a_bad_step_changes_nothing(kind, error, words, method, arguments):
    optimizer = KINDS[kind](np.ones((4, 3)), weight_decay=0.1)
    before = train(optimizer, range(2))
    with raises(error, f"{type(optimizer).__name__}.{method}", words):
        getattr(optimizer, method)(*arguments)
    assert_same_run(snapshot(optimizer), before)


def test_a_table_that_has_grown_in_place_must_be_assigned():
    table = np.ones((2, 2))
    optimizer = optim.Adam(table)
    table.resize((9, 2), refcheck=False)
    with raises(ValueError, "Adam.step", "now has shape (9, 2)", ".weight"):
        optimizer.step(np.ones((1, 2)), [8])
    optimizer.weight = table
    check_step(optimizer, "step", np.ones((1, 2)), [8])


def assert_whole_steps(optimizer):
    """For Adagrad from zeros, with an lr and gradients of 1."""
    count = optimizer.step_count
    assert_array_equal(optimizer.state_dict()["sum"], count)
    assert_allclose(optimizer.weight, -np.sum(np.arange(1, count + 1) ** -0.5), rtol=1e-9)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("layout", [np.copy, fortran])
@pytest.mark.parametrize("ids", [None, np.arange(2000)], ids=["dense", "sparse"])
def test_an_interrupted_step_is_all_or_nothing(layout, ids):
    optimizer, grad = optim.Adagrad(layout(np.zeros((2000, 2, 4))), 1, eps=0), np.ones((2000, 2, 4))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.geomspace(1e-5, 10, 150):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    optimizer.step(grad, ids)
            assert_whole_steps(optimizer)
            if optimizer.step_count >= 60:
                break
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert optimizer.step_count


def test_steps_from_several_threads_lose_nothing():
    optimizer, grad = optim.Adagrad(np.zeros((2000, 8)), 1, eps=0), np.ones((2000, 8))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: optimizer.step(grad, np.arange(2000)), range(100)))
    assert optimizer.step_count == 100
    assert_whole_steps(optimizer)
