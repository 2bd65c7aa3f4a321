"""Writes models with control flow, and ONNX Runtime's results for them, in ONNX's test layout."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

Case = tuple[str, int, list[list[Any]]]  # a graph, its opset, and the inputs of each run

RANDOM = np.random.default_rng(7)


def floats(*dims: int) -> Any:
    return RANDOM.standard_normal(dims).astype(np.float32)


def vector(*numbers: float) -> Any:
    return np.array(numbers, np.float32)


def count(number: int) -> Any:
    return np.array(number, np.int64)


def sizes() -> Iterator[tuple[str, Case]]:
    sparse = [[np.maximum(floats(n, 3), 0)] for n in (4, 1, 0, 9)] + [[np.zeros((2, 3), "f")]]
    yield (
        "nonzero_feeds_other_ops",
        (
            """
        (float[n, 3] x) => (int64[2, a] at, float[b] y, int64[1] size) {
            at = NonZero(x)
            tuples = Transpose(at)
            kept = GatherND(x, tuples)
            y = Exp(kept)
            size = Shape(y)
        }""",
            17,
            sparse,
        ),
    )
    yield (
        "two_found_sizes_broadcast",
        (
            """
        (float[n] x, float[n] y) => (int64[1, a] z) {
            p = NonZero(x)
            q = NonZero(y)
            z = Add(p, q)
        }""",
            17,
            [[vector(1, 0, 1), y] for y in (vector(0, 1, 1), vector(0, 0, 1), vector(1, 1, 0))],
        ),
    )
    yield (
        "found_size_meets_an_input_size",
        (
            """
        (float[n] x, bool[n] keep, float[m] y) => (float[m] twice, float[a] z) {
            twice = Add(y, y)
            kept = Compress(x, keep)
            z = Mul(kept, y)
        }""",
            17,
            [
                [floats(3), np.array(keep, bool), floats(m)]
                for keep, m in (([1, 0, 1], 2), ([0, 1, 0], 4), ([1, 1, 1], 1))
            ],
        ),
    )
    yield (
        "computed_shape",
        (
            """
        (float[n] durations, float[12] x) => (int64[a] frames, float[b, c] y, float[d] tail) <
            int64 zero = {0}, int64 one = {1}, int64[1] rest = {-1}, int64[1] end = {99}> {
            total = ReduceSum(durations)
            length = Cast<to = 7>(total)
            limit = Squeeze(length)
            frames = Range(zero, limit, one)
            shape = Concat<axis = 0>(length, rest)
            y = Reshape(x, shape)
            start = Neg(length)
            tail = Slice(x, start, end)
        }""",
            17,
            [[d, floats(12)] for d in (vector(1, 2), vector(4), vector(1, 2, 3))],
        ),
    )
    rows = [[RANDOM.integers(0, 2, shape).astype("f")] for shape in ((9, 2), (1, 1), (12, 3))]
    yield (
        "unique_rows",
        (
            """
        (float[n, m] x) => (float[a, m] y, int64[a] first, int64[n] inverse, int64[a] counts) {
            y, first, inverse, counts = Unique<axis = 0, sorted = 0>(x)
        }""",
            17,
            rows,
        ),
    )
    yield (
        "suppression_of_many_boxes",
        (
            """
        (float[b, n, 4] boxes, float[b, 3, n] scores, int64 most, float least) => (int64[a, 3] y)
            <float overlap = {0.1}> {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
            17,
            [
                [floats(b, n, 4), floats(b, 3, n), count(most), np.array(least, "f")]
                for b, n, most, least in ((2, 50, 7, 0), (1, 30, 2**62, -1), (1, 5, 3, 9))
            ],
        ),
    )


def branches() -> Iterator[tuple[str, Case]]:
    signs = [[vector(1, 2)], [vector(-1, -2, -3)], [vector(4, 5, 6)], [vector(-7)]]
    test = "total = ReduceSum<keepdims = 0>(x) positive = Greater(total, zero)"
    yield (
        "branches_of_different_lengths",
        (
            f"""
        (float[n] x) => (float[a] z) <float zero = {{0}}> {{
            {test}
            y = If(positive) <
                then_branch = a () => (float[a] p) {{ p = Concat<axis = 0>(x, x) }},
                else_branch = b () => (float[b] q) {{ q = Abs(x) }}>
            z = Add(y, total)
        }}""",
            17,
            signs,
        ),
    )
    yield (
        "only_the_branch_taken_needs_its_sizes",
        (
            f"""
        (float[n] x) => (float[n] y) <float zero = {{0}}, float[2] pair = {{1, 2}}> {{
            {test}
            y = If(positive) <
                then_branch = a () => (float[a] p) {{ p = Neg(x) }},
                else_branch = b () => (float[b] q) {{ q = Add(x, pair) }}>
        }}""",
            17,
            [[vector(1, 2, 3)], [vector(-1, -2)], [vector(-7)], [vector(1, 1, 1, 1)]],
        ),
    )
    yield (
        "branches_of_different_ranks",
        (
            f"""
        (float[n] x) => (int64[a] z) <float zero = {{0}}, int64[1] first = {{0}}> {{
            {test}
            y = If(positive) <
                then_branch = a () => (p) {{ p = Unsqueeze(x, first) }},
                else_branch = b () => (q) {{ q = Neg(x) }}>
            z = Shape(y)
        }}""",
            17,
            signs,
        ),
    )


def loops() -> Iterator[tuple[str, Case]]:
    yield (
        "while_with_a_growing_value",
        (
            """
        (float[n] x, float most) => (float[a] y, float[b] totals) <bool go = {1}> {
            y, totals = Loop("", go, x) <body = b (int64 i, bool c, float[k] v)
                => (bool more, float[j] longer, float total) {
                longer = Concat<axis = 0>(v, x)
                total = ReduceSum<keepdims = 0>(longer)
                more = Less(total, most)
            }>
        }""",
            17,
            [[vector(1, 2), np.array(most, "f")] for most in (20, 0, 300, 20)],
        ),
    )
    yield (
        "carried_values_swap",
        (
            """
        (int64 trips, float[2] x, float[2] y) => (float[2] p, float[2] q, float[a, 2] all) {
            p, q, all = Loop(trips, "", x, y) <body = b (int64 i, bool c, float[2] u, float[2] v)
                => (bool d, float[2] w, float[2] sum, float[2] old) {
                d = Identity(c)
                w = Identity(v)
                sum = Add(u, v)
                old = Identity(u)
            }>
        }""",
            17,
            [[count(trips), floats(2), floats(2)] for trips in (5, 0, 1, 40, -3, 2)],
        ),
    )
    yield (
        "nested_loops_and_a_branch",
        (
            """
        (int64 trips, float[n] x) => (float[n] y) <float zero = {0}, float half = {0.5}> {
            y = Loop(trips, "", x) <body = outer (int64 i, bool c, float[n] u)
                => (bool d, float[n] v) {
                d = Identity(c)
                v = Loop(i, "", u) <body = inner (int64 j, bool e, float[n] s)
                    => (bool f, float[n] t) {
                    f = Identity(e)
                    total = ReduceSum<keepdims = 0>(s)
                    positive = Greater(total, zero)
                    t = If(positive) <
                        then_branch = a () => (float[n] p) { p = Sub(s, half) },
                        else_branch = b () => (float[n] q) { q = Add(s, x) }>
                }>
            }>
        }""",
            17,
            [[count(trips), vector(0.3, 0.6, 1.1)[:n]] for trips, n in ((5, 3), (3, 2))],
        ),
    )
    yield (
        "few_trips_that_may_stop_early",
        (
            """
        (float x) => (float y, int64[a] trips) <int64 most = {6}, bool go = {1}, float top = {9}> {
            y, trips = Loop(most, go, x) <body = b (int64 i, bool c, float v)
                => (bool more, float w, int64 j) {
                w = Add(v, v)
                more = Less(w, top)
                j = Identity(i)
            }>
        }""",
            17,
            [[np.array(x, "f")] for x in (1, 8, 0.01)],
        ),
    )
    yield (
        "loop_fills_a_sequence",
        (
            """
        (float[n, 2] x) => (float[2, n] y) <int64 zero = {0}> {
            shape = Shape(x)
            trips = Gather(shape, zero)
            none = SequenceEmpty()
            rows = Loop(trips, "", none) <body = b (int64 i, bool c, seq(float[2]) s)
                => (bool d, seq(float[2]) t) {
                d = Identity(c)
                row = Gather(x, i)
                t = SequenceInsert(s, row, zero)
            }>
            y = ConcatFromSequence<axis = 1, new_axis = 1>(rows)
        }""",
            17,
            [[floats(n, 2)] for n in (3, 1, 3)],
        ),
    )
    yield (
        "data_decides_a_sequences_length",
        (
            """
        (float[1] x) => (float[a] y, float[b] z) <bool go = {1}, float[1] top = {9}> {
            none = SequenceEmpty()
            last, all = Loop("", go, x, none)
                <body = b (int64 i, bool c, float[1] v, seq(float[1]) s)
                => (bool[1] more, float[1] w, seq(float[1]) t) {
                w = Add(v, v)
                more = Less(w, top)
                t = SequenceInsert(s, w)
            }>
            one = SequenceInsert(all, x)
            other = SequenceInsert(all, top)
            y = ConcatFromSequence<axis = 0>(one)
            z = ConcatFromSequence<axis = 0>(other)
        }""",
            17,
            [[vector(x)] for x in (1, 8, 3, 1)],
        ),
    )
    body = """body = b (float[2] s, float[2] u) => (float[2] t, float[2] o) {
        t = Add(s, u)
        o = Mul(t, u)
    }"""
    yield (
        "scan_backwards_on_other_axes",
        (
            f"""
        (float[2] first, float[2, n] x) => (float[2] last, float[2, n] y) {{
            last, y = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
                scan_input_directions = [1], scan_output_directions = [1], {body}>(first, x)
        }}""",
            17,
            [[floats(2), floats(2, n)] for n in (4, 1, 7)],
        ),
    )
    yield (
        "scan_of_opset_8_with_lengths",
        (
            f"""
        (int64[3] lengths, float[3, 2] first, float[3, 4, 2] x)
            => (float[3, 2] last, float[3, 4, 2] y) {{
            last, y = Scan<num_scan_inputs = 1, directions = [1], {body}>(lengths, first, x)
        }}""",
            8,
            [[np.array(n), floats(3, 2), floats(3, 4, 2)] for n in ([4, 2, 1], [1, 4, 3])],
        ),
    )


def cells() -> Iterator[tuple[str, Case]]:
    options = {
        "RNN": (1, 'activations = ["LeakyRelu", "Softsign"], activation_alpha = [0.3]'),
        "GRU": (3, "linear_before_reset = 1"),
        "LSTM": (4, "clip = 2.0"),
    }
    for op, (gates, option) in options.items():
        memory = op == "LSTM"
        for steps, lengths in (("t", (5, 2)), ("3", (3,)), ("40", (40,))):
            graph = f"""
                (float[{steps}, n, 3] x, float[2, {2 * gates}, 3] w, float[2, {2 * gates}, 2] r,
                 float[2, {4 * gates}] b, int32[n] lengths, float[2, n, 2] h
                 {", float[2, n, 2] c, float[2, 6] p" * memory})
                => (float[{steps}, 2, n, 2] y, float[2, n, 2] last
                    {", float[2, n, 2] m" * memory}) {{
                    y, last {", m" * memory} = {op}<hidden_size = 2, direction = "bidirectional",
                        {option}>(x, w, r, b, lengths, h {", c, p" * memory})
                }}"""
            runs = [
                [
                    floats(t, 2, 3),
                    floats(2, 2 * gates, 3),
                    floats(2, 2 * gates, 2) / 4,
                    floats(2, 4 * gates),
                    np.array([t, t - 1], np.int32),
                    floats(2, 2, 2),
                ]
                + [floats(2, 2, 2), floats(2, 6) / 4] * memory
                for t in lengths
            ]
            yield f"{op.lower()}_of_{steps}_steps", (graph, 17, runs)


def write(folder: Path, case: Case) -> None:
    graph, opset, runs = case
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}')
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for number, inputs in enumerate(runs):
        outputs = session.run(
            None, {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
        )
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for index, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{kind}_{index}.pb")


def main() -> None:
    families: list[Callable[[], Iterator[tuple[str, Case]]]] = [sizes, branches, loops, cells]
    for family in families:
        for name, case in family():
            write(Path(sys.argv[1]) / name, case)


if __name__ == "__main__":
    main()
