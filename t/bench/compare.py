#!/usr/bin/env python3
"""Times shunt beside its peers, and prints a Markdown table of milliseconds.

Each model's contenders take turns in one process, with inputs and outputs on the device: fp16 for
cuda and vulkan, fp32 for opencl and cpu. A time is the median wall time of synchronised runs.
shunt's counts only if its outputs match PyTorch's in fp32.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "models"))

import zoo
from contenders import CONTENDERS, Case, Contender, aotinductor
from match import LEAST_MARGIN, LEAST_SNR, snr
from roofline import demands, peaks

BUILD = Path(__file__).resolve().parents[2] / "build"
ROUNDS = 7

# For each contender, its time in "ms" and its "snr".
Row = dict[str, dict[str, float]]


def is_prepared(case: Case, names: list[str]) -> bool:
    """Whether the slowest work is done. `measure` would do the rest."""
    return (case.folder / "test_data_set_1").exists() and (
        "aotinductor" not in names or case.package.exists()
    )


def describe_device(options: argparse.Namespace, backend: str) -> str:
    environment = {**os.environ, "SHUNT_PLUGIN_PATH": str(options.build / "plugins/.libs")}
    listing = subprocess.check_output(
        [options.build / "shunt", "devices"], env=environment, text=True
    )
    lines = [line for line in listing.splitlines() if line.split()[:2] == [backend, f"{backend}:0"]]
    return " ".join(lines[0].split()[1:])


def prepare(case: Case, names: list[str]) -> None:
    """The slow work that leaves its results on disk, and so can run beside other cases'."""
    torch.set_num_threads(2)
    if not (case.folder / "test_data_set_1").exists():
        module = zoo.build(case.name)
        case.folder.mkdir(parents=True, exist_ok=True)
        torch.save(module, case.folder / "module.pt")
        zoo.export(case.name, case.folder, batch=case.batch, model=module)
    if "aotinductor" in names:
        aotinductor(case)


def time_run(contender: Contender) -> float:
    start = time.perf_counter()
    contender.run()
    return (time.perf_counter() - start) * 1000


def score(case: Case, name: str, contender: Contender) -> float:
    """The least SNR over the outputs. A peer may round more, but must compute the same model."""
    least = LEAST_SNR["fp16" if case.is_half else "exact"] if contender.is_shunt else -math.inf
    scores = []
    for actual, expected, other in zip(
        contender.outputs(), case.tensors("output"), case.tensors("output", 1), strict=True
    ):
        scores.append(snr(expected.numpy(), actual.float().cpu().numpy()))
        bar = max(least, snr(expected.numpy(), other.numpy()) + LEAST_MARGIN)
        if not scores[-1] >= bar:
            raise ValueError(f"{name} scores {scores[-1]:.1f} dB on {case.name}, below {bar:.1f}")
    return min(scores)


def measure(case: Case, names: list[str]) -> Row:
    contenders = {name: made for name in names if (made := CONTENDERS[case.backend][name](case))}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    # The pause lets the last contender's threads stop spinning.
    pause, turn = (0.1, 0.5) if case.backend == "cpu" else (0, 0.02)
    for contender in contenders.values():
        for _ in range(3):
            contender.run()
    warm = {name: contender.counters() for name, contender in contenders.items()}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            time.sleep(pause)
            contender.run()
            end = time.perf_counter() + turn
            while time.perf_counter() < end:
                times[name].append(time_run(contender))
    for name, contender in contenders.items():
        if contender.counters() != warm[name]:
            raise ValueError(f"warm runs of {name} moved its counters from {warm[name]}")
    return {
        name: {"ms": statistics.median(times[name]), "snr": score(case, name, contender)}
        for name, contender in contenders.items()
    }


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+", choices=CONTENDERS)
    parser.add_argument(
        "--models", nargs="+", choices=[*zoo.NAMES, *zoo.TIMED_ONLY], default=zoo.TIMED
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--without", nargs="+", default=[], metavar="CONTENDER")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peak", type=float, help="GFLOP/s, where PyTorch does not reach the peak")
    parser.add_argument("--jobs", type=int, default=1, help="cases to export and compile at once")
    parser.add_argument("--work", type=Path, default=BUILD / "t/bench", help="keeps the exports")
    parser.add_argument("--build", type=Path, default=BUILD, help="the build folder to time")
    parser.add_argument("--json", type=Path, help="also write the rows here, for chart.py")
    return parser.parse_args()


def print_means(rows: list[Row], names: list[str], batch: int) -> None:
    means = []
    for name in names:
        ratios = [row[name]["ms"] / row[names[0]]["ms"] for row in rows if name in row]
        means.append(f"{statistics.geometric_mean(ratios):.2f}" if ratios else "")
    print_row("relative time, geometric mean", batch, *means, "", "")


def compare(backend: str, options: argparse.Namespace) -> dict[str, Row]:
    names = [name for name in CONTENDERS[backend] if name not in options.without]
    common = backend, options.threads, options.build
    cases = [
        Case(model, batch, options.work / f"{model}-{batch}", *common)
        for batch in options.batches
        for model in options.models
    ]
    waiting = [case for case in cases if not is_prepared(case, names)]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(prepare, waiting, [names] * len(waiting)))

    dtype = torch.float16 if cases[0].is_half else torch.float32
    peak = peaks(backend, dtype, options.threads)
    if options.peak:
        peak = replace(peak, flops=options.peak * 1e9)
    print(f"\n{describe_device(options, backend)}, whose peaks are {peak}\n")
    print_row("model", "batch", *names, "share of roofline", f"{names[0]} SNR, dB")
    print_row("---", *["---:"] * (len(names) + 3))
    results = {}
    for case in cases:
        row = results[case.folder.name] = measure(case, names)
        times = [f"{row[name]['ms']:.3f}" if name in row else "" for name in names]
        model = torch.load(case.folder / "module.pt", weights_only=False)
        ours = row[names[0]]
        share = peak.least_ms(*demands(model, case.tensors("input"), dtype)) / ours["ms"]
        print_row(case.name, case.batch, *times, f"{share:.0%}", f"{ours['snr']:.1f}")
    for batch in options.batches:
        print_means([results[c.folder.name] for c in cases if c.batch == batch], names, batch)
    return results


def main() -> None:
    options = parse_options()
    results = {}
    for backend in options.backends:
        results[backend] = compare(backend, options)
        if options.json:
            options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
