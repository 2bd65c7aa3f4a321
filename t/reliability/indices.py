"""usage: indices.py BACKEND. Gives each op that takes indices some that are out of range."""

import sys

import numpy as np
import onnx.parser
import shunt

# Each has its own indices, of the shape [2, 1], into the first axis of a table of this length.
OPS = {
    "gather": ("Gather(x, {})", 3),
    "narrow": ("Gather(x, {})", 3),
    "single": ("Gather(row, {})", 1),
    "elements": ("GatherElements(x, {})", 3),
    "tuples": ("GatherND(x, {})", 3),
    "scatter_elements": ("ScatterElements(x, {}, column)", 3),
    "scatter_tuples": ("ScatterND(x, {}, rows)", 3),
}
TABLES = {"x": (3, 4), "row": (1, 4), "column": (2, 1), "rows": (2, 4)}
BACKEND = sys.argv[1]


def dtype_of(name):
    return np.int32 if name == "narrow" else np.int64


def load(computed):
    inputs = [f"float{list(shape)} {name}" for name, shape in TABLES.items()]
    inputs += [f"{dtype_of(name).__name__}[2, 1] {name}" for name in OPS]
    nodes = [
        f"{name}_i = {'BitwiseNot' if computed else 'Identity'}({name}) "
        f"{name}_y = {op.format(f'{name}_i')}"
        for name, (op, _) in OPS.items()
    ]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g ({", ".join(inputs)}) => ({", ".join(f"{name}_y" for name in OPS)})
        {{ {" ".join(nodes)} }}""")
    settings = {"dispatch.fallback": "error", "dispatch.backends": BACKEND}
    return shunt.Session(model.SerializeToString(), settings)


def run(session, computed, name, index):
    feeds = {table: np.full(shape, 7, np.float32) for table, shape in TABLES.items()}
    for other in OPS:
        indices = np.array([[0], [index if other == name else -1]], dtype_of(other))
        feeds[other] = ~indices if computed else indices
    return session.run(None, feeds)


def check(computed):
    session = load(computed)
    for name, (_, length) in OPS.items():
        limits = np.iinfo(dtype_of(name))
        for index in length, -length - 1, limits.max, limits.min, limits.max // 2 + 2:
            try:
                run(session, computed, name, index)
            except shunt.Error as error:
                assert "out of range" in str(error), (name, index, error)
            else:
                raise AssertionError(f"{name} took the index {index}")
            outputs = run(session, computed, name, -length)
            assert all((output == 7).all() for output in outputs), (name, index, outputs)


check(computed=False)
check(computed=True)
