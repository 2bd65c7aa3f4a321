#!/usr/bin/env python3
"""Times shunt beside its peers, and prints a Markdown table of milliseconds.

Each model's contenders take turns in one process, with inputs and outputs on the device: fp16 on
cuda, fp32 on cpu. A time is the median wall time of synchronised runs, and counts only if the
outputs match PyTorch's in fp32.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "models"))

import zoo
from contenders import CONTENDERS, Case, Contender
from match import snr

BUILD = Path(__file__).resolve().parents[2] / "build"
LEAST_SNR = {"cuda": 35, "cpu": 80}
ROUNDS = 7
ROUND_SECONDS = {"cuda": 0.03, "cpu": 0.5}


def prepare(case: Case, names: list[str]) -> None:
    """The slow work that leaves its results on disk, and so can run beside other cases'."""
    torch.set_num_threads(2)
    if not (case.folder / "test_data_set_1").exists():
        module = zoo.build(case.name)
        case.folder.mkdir(parents=True, exist_ok=True)
        torch.save(module, case.folder / "module.pt")
        zoo.export(case.name, case.folder, batch=case.batch, model=module)
    if "aotinductor" in names:
        CONTENDERS[case.device]["aotinductor"](case)


def time_run(case: Case, contender: Contender) -> float:
    start = time.perf_counter()
    contender.run()
    if case.device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def score(case: Case, name: str, contender: Contender) -> float:
    """The least SNR over the outputs, each of which must match."""
    scores = []
    for actual, expected, other in zip(
        contender.outputs, case.tensors("output"), case.tensors("output", 1), strict=True
    ):
        scores.append(snr(expected.numpy(), actual.float().cpu().numpy()))
        bar = max(LEAST_SNR[case.device], snr(expected.numpy(), other.numpy()) + 20)
        if not scores[-1] >= bar:
            raise ValueError(f"{name} scores {scores[-1]:.1f} dB on {case.name}, below {bar:.1f}")
    return min(scores)


def measure(case: Case, names: list[str]) -> dict[str, dict[str, float]]:
    contenders = {name: CONTENDERS[case.device][name](case) for name in names}
    times: dict[str, list[float]] = {name: [] for name in names}
    for contender in contenders.values():
        for _ in range(3):
            time_run(case, contender)
    warm = {name: contender.counters() for name, contender in contenders.items()}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            # The last contender's threads stop spinning, and this one's caches fill.
            time.sleep(0.1)
            time_run(case, contender)
            end = time.perf_counter() + ROUND_SECONDS[case.device]
            while time.perf_counter() < end:
                times[name].append(time_run(case, contender))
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
    parser.add_argument("device", choices=CONTENDERS)
    parser.add_argument("--models", nargs="+", choices=zoo.NAMES, default=list(zoo.FAMILIES))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--without", nargs="+", default=[], metavar="CONTENDER")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--jobs", type=int, default=1, help="cases to export and compile at once")
    parser.add_argument("--work", type=Path, default=BUILD / "t/bench", help="keeps the exports")
    parser.add_argument("--library", type=Path, default=BUILD / ".libs/libshunt.so")
    parser.add_argument("--plugins", type=Path, default=BUILD / "plugins/.libs")
    parser.add_argument("--json", type=Path, help="also write the times and SNRs here")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    names = [name for name in CONTENDERS[options.device] if name not in options.without]
    common = options.device, options.threads, options.library, options.plugins
    cases = [
        Case(model, batch, options.work / f"{model}-{batch}", *common)
        for batch in options.batches
        for model in options.models
    ]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(prepare, cases, [names] * len(cases)))

    if options.device == "cuda":
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print_row("model", "batch", *names, f"{names[0]} SNR, dB")
    print_row("---", *["---:"] * (len(names) + 2))
    results = {}
    for case in cases:
        row = results[case.folder.name] = measure(case, names)
        times = [f"{row[name]['ms']:.3f}" for name in names]
        print_row(case.name, case.batch, *times, f"{row[names[0]]['snr']:.1f}")
        if options.json:
            options.json.write_text(json.dumps(results, indent=2))
    for batch in options.batches:
        rows = [results[case.folder.name] for case in cases if case.batch == batch]
        means = [
            statistics.geometric_mean(row[name]["ms"] / row[names[0]]["ms"] for row in rows)
            for name in names
        ]
        print_row("relative time, geometric mean", batch, *(f"{mean:.2f}" for mean in means), "")


if __name__ == "__main__":
    main()
