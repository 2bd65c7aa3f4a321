#!/usr/bin/env python3
"""Times what comes before a warm run, and prints Markdown tables. Run it under t/env.

`start` is the way from a file to its first result. `lengths` is BERT on random lengths, first
sightings included, beside its warm times at the same lengths.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy
import shunt

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "models"))

import zoo
from compare import BUILD, prepare, print_row
from contenders import Case, aotinductor, onnx_runtime, settings_for
from match import LEAST_SNR, snr

SHORTEST, LONGEST, WARM_RUNS = 8, 512, 2


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_command(case: Case, scratch: Path) -> float:
    """A new process, whose drivers keep their caches in the scratch folder too."""
    settings = settings_for(case) | {"cache.directory": str(scratch / "shunt")}
    command = [str(case.build / "shunt"), "run", str(case.folder / "model.onnx")]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    for file in sorted(case.folder.glob("test_data_set_0/input_*.pb")):
        command += ["-i", str(file)]
    caches = dict.fromkeys(["CUDA_CACHE_PATH", "XDG_CACHE_HOME"], str(scratch))
    return seconds(
        partial(
            subprocess.run, command, env=os.environ | caches, check=True, stdout=subprocess.DEVNULL
        )
    )


def time_peer(case: Case, scratch: Path) -> float:
    if case.backend == "cpu":
        return seconds(lambda: onnx_runtime(case).run())
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    for name in "module.pt", "test_data_set_0":
        (scratch / name).symlink_to((case.folder / name).resolve())
    return seconds(lambda: aotinductor(replace(case, folder=scratch)).run())


def time_bare_context() -> float:
    """A new process that only creates a CUDA context, less one that does nothing."""
    creation = """from ctypes import CDLL, byref, c_void_p
driver = CDLL("libcuda.so.1")
assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(byref(c_void_p()), 0)"""
    whole, idle = (
        seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True))
        for code in (creation, "")
    )
    return whole - idle


def start(cases: list[Case]) -> None:
    if cases[0].backend == "cuda":
        print(f"A bare CUDA context takes {min(time_bare_context() for _ in range(3)):.2f} s.\n")
    peer = "ONNX Runtime" if cases[0].backend == "cpu" else "AOTInductor"
    print_row("model", "empty cache, s", "warm cache, s", f"{peer}, s")
    print_row("---", "--:", "--:", "--:")
    for case in cases:
        with tempfile.TemporaryDirectory() as name:
            times = [timer(case, Path(name)) for timer in (time_command, time_command, time_peer)]
        print_row(case.name, *(f"{taken:.2f}" for taken in times))


def lengths(case: Case, count: int) -> None:
    session = shunt.Session(case.folder / "model.onnx", settings_for(case), isolated=True)
    names = [port.name for port in session.get_inputs()]
    drawn = numpy.random.default_rng(0).integers(SHORTEST, LONGEST + 1, count).tolist()
    inputs = {length: zoo.example_inputs(case.name, length=length) for length in {*drawn}}
    runs = {
        length: partial(session.run, None, {n: x.numpy() for n, x in zip(names, xs, strict=True)})
        for length, xs in inputs.items()
    }
    mixed = sum(seconds(runs[length]) for length in drawn)
    warm = {n: min(seconds(run) for _ in range(1 + WARM_RUNS)) for n, run in runs.items()}
    model = zoo.build(case.name)
    for length in min(drawn), max(drawn):
        score = snr(zoo.evaluate(model, inputs[length])[0], runs[length]()[0])
        if not score >= LEAST_SNR["fp16" if case.is_half else "exact"]:
            raise ValueError(f"{case.name} scores {score:.1f} dB at length {length}")
    total = sum(warm[length] for length in drawn)
    print_row(case.name, count, f"{mixed:.3f}", f"{total:.3f}", f"{mixed / total:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["start", "lengths"])
    parser.add_argument("backend")
    parser.add_argument("--models", nargs="+", choices=[*zoo.NAMES, *zoo.TIMED_ONLY])
    parser.add_argument("--count", type=int, default=1000, help="of random lengths")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--work", type=Path, default=BUILD / "t/bench", help="keeps the exports")
    options = parser.parse_args()
    models = options.models or (["bert"] if options.table == "lengths" else zoo.TIMED)
    if options.table == "lengths" and not all(map(zoo.is_text, models)):
        parser.error("only a text model has lengths")
    common = options.backend, options.threads, Path(os.environ["SHUNT_BUILD"])
    cases = [Case(model, 1, options.work / f"{model}-1", *common) for model in models]
    for case in cases:
        prepare(case, [])
    if options.table == "start":
        start(cases)
        return
    print_row("model", "runs", "random lengths, s", "warm, s", "ratio")
    print_row("---", "--:", "--:", "--:", "--:")
    for case in cases:
        lengths(case, options.count)


if __name__ == "__main__":
    main()
