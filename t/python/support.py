"""Small models for the tests. As a program, runs the named test modules and prints TAP."""

import sys
import unittest
from typing import Any

import numpy
import onnx.parser
import shunt
from numpy.typing import NDArray

# y = 2x and z = x + 1, which are exact in every float dtype for small integers.
TWO_OUTPUTS = """(float[rows, 4] x) => (float[rows, 4] y, float[rows, 4] z) {
    one = Constant<value = float {1}>()
    y = Add(x, x)
    z = Add(x, one)
}"""


# The matmul's rows grow with the state.
NORMED_PAST = """(float[n, 32] x, float[m, 32] past) => (float[32] y, float[k, 32] present) {
    present = Concat<axis = 0>(past, x)
    line = Constant<value = int64[1] {32}>()
    gain = ConstantOfShape<value = float[1] {1}>(line)
    weight = Constant<value = float[32, 32] {HALVES}>()
    normed = SimplifiedLayerNormalization(past, gain)
    product = MatMul(normed, weight)
    rows = Constant<value = int64[1] {0}>()
    y = ReduceSum<keepdims = 0>(product, rows)
}""".replace("HALVES", ", ".join(["0.5"] * 32 * 32))


def model(graph: str) -> bytes:
    """From ONNX's text syntax."""
    text = f'<ir_version: 10, opset_import: ["": 21]> graph {graph}'
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def session(graph: str = TWO_OUTPUTS, **options: Any) -> shunt.Session:
    return shunt.Session(model(graph), **{"backends": "cpu", **options})


def ramp(*shape: int) -> NDArray[numpy.float32]:
    return numpy.arange(numpy.prod(shape), dtype=numpy.float32).reshape(shape)


class Case(unittest.TestCase):
    def same(self, actual: Any, expected: Any) -> None:
        numpy.testing.assert_array_equal(actual, expected, strict=True)


def run_as_tap(modules: list[str]) -> bool:
    pending: list[Any] = [unittest.defaultTestLoader.loadTestsFromNames(modules)]
    count, passed = 0, True
    while pending:
        test = pending.pop(0)
        if isinstance(test, unittest.TestSuite):
            pending[:0] = test
            continue
        result = unittest.TestResult()
        test.run(result)
        count += 1
        passed &= result.wasSuccessful()
        name = test.id().rpartition(".test_")[2].replace("_", " ")
        skip = f" # SKIP {result.skipped[0][1]}" if result.skipped else ""
        print(f"{'ok' if result.wasSuccessful() else 'not ok'} {count} - {name}{skip}", flush=True)
        for where, trace in result.failures + result.errors:
            print(*(f"# {line}" for line in f"{where}\n{trace}".splitlines()), sep="\n")
    print(f"1..{count}")
    return passed


if __name__ == "__main__":
    sys.exit(not run_as_tap(sys.argv[1:]))
