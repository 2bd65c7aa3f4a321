"""Runs ONNX's node cases on each backend and on ONNX Runtime, and prints doc/conformance.md.

Results are kept in the reports folder, and a case that has one is not run again. So a run that was
stopped can be resumed, and a backend's folder can come from another machine. Delete the folder
after a change to shunt.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import onnx
import onnxruntime

HERE = Path(__file__).parent
BATCH = 50
SEVERAL = "(several nodes)"
OUTCOMES = ["passed", "declined", "wrong", "failed"]
INTRODUCTION = """# Conformance

This page is the output of `t/onnx/matrix.py`. [onnx.md](onnx.md#conformance) has the command, and
the reason for each case that `cpu` misses. These are the {count:,} node cases of ONNX {version}
that are in scope. A backend runs them with `dispatch.fallback = error`, so it passes only those
that it runs whole. ONNX Runtime declines a case by any error, often for its opset alone.
Cases with random values count as wrong, as do those whose expected values ONNX's own evaluator
does not give.
"""


@dataclass
class Column:
    title: str
    method: str
    outcomes: dict[str, str]


def cases_by_op(folder: Path) -> dict[str, list[Path]]:
    """Those in scope, which exceptions.txt does not list as refused."""
    lines = [line.split() for line in (HERE / "exceptions.txt").read_text().splitlines()]
    refused = "|".join(f"(?:{words[2]})" for words in lines if words[1:2] == ["refused"])
    ops: dict[str, list[Path]] = {}
    for case in sorted(folder.iterdir()):
        if not re.fullmatch(f"test_(?:{refused})", case.name):
            nodes = onnx.load(case / "model.onnx").graph.node
            single = len(nodes) == 1 and "_expanded" not in case.name
            ops.setdefault(nodes[0].op_type if single else SEVERAL, []).append(case)
    return dict(sorted(ops.items()))


def recorded(reports: Path) -> dict[str, str]:
    files = reports.glob("*.json")
    results = (case for path in files for case in json.loads(path.read_text())["cases"])
    return {c["name"]: c["outcome"] if c["outcome"] in OUTCOMES else "failed" for c in results}


def on_backend(backend: str, cases: list[Path], reports: Path, jobs: int) -> dict[str, str]:
    reports.mkdir(exist_ok=True)
    done = recorded(reports)
    missing = [case for case in cases if case.name not in done]
    command = [os.environ.get("SHUNT", "shunt"), "test", "--backend", backend, "-j", str(jobs)]
    command += ["--set", "dispatch.fallback=error", "--timeout", "900"]
    unfinished = reports.with_suffix(".part")
    for start in range(0, len(missing), BATCH):
        batch = missing[start : start + BATCH]
        arguments = ["--report", str(unfinished), *map(str, batch)]
        subprocess.run(command + arguments, stdout=subprocess.DEVNULL, check=False)
        unfinished.rename(reports / f"{batch[0].name}.json")
        (reports / "device.txt").write_text(device_of(backend))
    return recorded(reports)


def on_runtime(cases: list[Path], report: Path) -> dict[str, str]:
    if not report.exists():
        command = [sys.executable, str(HERE / "peers.py"), "onnxruntime", *map(str, cases)]
        report.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    renamed = {"pass": "passed", "wrong": "wrong", "error": "declined"}
    verdicts = [line.split()[:2] for line in report.read_text().splitlines()]
    return {name: renamed[verdict] for verdict, name in verdicts}


def device_of(backend: str) -> str:
    command = [os.environ.get("SHUNT", "shunt"), "devices", "--format", "json"]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    (plugin,) = (plugin for plugin in listed["plugins"] if plugin["name"] == backend)
    return str(plugin["devices"][0]["description"])


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def cell(column: Column, cases: list[Path]) -> str:
    outcomes = [column.outcomes[case.name] for case in cases if case.name in column.outcomes]
    return f"{outcomes.count('passed')}/{len(outcomes)}" if outcomes else ""


def print_page(ops: dict[str, list[Path]], columns: list[Column]) -> None:
    print(INTRODUCTION.format(count=sum(map(len, ops.values())), version=onnx.__version__))
    print(row("", "what ran", "cases", *OUTCOMES), "|---|---|" + "--:|" * 5, sep="\n")
    for column in columns:
        counts = Counter(column.outcomes.values())
        numbers = [f"{n:,}" for n in (counts.total(), *(counts[name] for name in OUTCOMES))]
        print(row(column.title, column.method, *numbers))
    print("\n## By op\n\nA cell is the cases that passed, of those that were run.\n")
    print(
        row("op", *(column.title for column in columns)), "|---|" + "--:|" * len(columns), sep="\n"
    )
    for op, cases in ops.items():
        print(row(op, *(cell(column, cases) for column in columns)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="the folder `node` that cases.py writes")
    parser.add_argument("backends", nargs="+", metavar="BACKEND")
    parser.add_argument("--reports", type=Path, required=True)
    parser.add_argument("--sample", action="append", default=[], help="runs one case of each op")
    parser.add_argument("--jobs", type=int, default=1, help="processes at once")
    options = parser.parse_args()
    options.reports.mkdir(parents=True, exist_ok=True)
    ops = cases_by_op(options.cases)
    # Ops take turns, so that a part of the cases covers them all.
    every = [case for turn in zip_longest(*ops.values()) for case in turn if case]
    columns = []
    for backend in options.backends:
        cases = every[: len(ops)] if backend in options.sample else every
        outcomes = on_backend(backend, cases, options.reports / backend, options.jobs)
        outcomes = {case.name: outcomes[case.name] for case in every if case.name in outcomes}
        device = (options.reports / backend / "device.txt").read_text()
        method = "every case" if len(outcomes) == len(every) else "one or more cases of each op"
        columns.append(Column(f"`{backend}`", f"{method}, on {device}", outcomes))
    outcomes = on_runtime(every, options.reports / "onnxruntime.txt")
    method = f"every case, on the CPU, with version {onnxruntime.__version__}"
    print_page(ops, [*columns, Column("ONNX Runtime", method, outcomes)])


if __name__ == "__main__":
    main()
