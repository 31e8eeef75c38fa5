#!/usr/bin/env python3
"""Checks and times Biplane on the first card, or on the device that BIPLANE_DEVICE names.

Writes results.json, summary.txt and the operations' reports. The exit status is 0 only if every case ran and passed.
"""

import argparse
import collections
import concurrent.futures
import itertools
import json
import os
import platform
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

BUDGET_SECONDS = 450
# Of the budget. What the tests leave goes to the examples and benchmarks.
TESTS_SHARE = 0.6
CASE_SECONDS = 90
# Each test opens the card, and that takes memory.
MOST_JOBS = 16
OUTPUT_BYTES = 8000
GOOD = ("passed", "ignored")
# It keeps to a budget of its own, and writes its own reports.
OPERATIONS = "suite-operations"

Ended = collections.namedtuple("Ended", "status seconds output")


class Runner:
    """Runs programs, each in a process group of its own, and none past its deadline."""

    def __init__(self, environment, seconds):
        self.environment = environment
        self.start = time.monotonic()
        self.seconds = seconds
        self.stopped = threading.Event()

    def left(self, share=1.0):
        """The seconds until this share of the budget is spent."""
        return 0 if self.stopped.is_set() else self.start + share * self.seconds - time.monotonic()

    def run(self, command, limit, variables=None, keep=OUTPUT_BYTES):
        limit = min(limit, self.left())
        if limit <= 0:
            return Ended("not run", 0, "")
        start = time.monotonic()
        # A file, because a pipe stays open for as long as any child that was left behind.
        with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as folder:
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=folder,
                    env={**self.environment, **(variables or {})},
                    start_new_session=True,
                )
            except OSError as error:
                return Ended("failed", 0, str(error))
            status = self.wait(process, start + limit)
            log.seek(max(0, log.seek(0, os.SEEK_END) - keep))
            output = log.read(keep).decode(errors="replace")
        if status == "crashed":
            output += f"\nkilled by signal {-process.returncode}"
        return Ended(status, round(time.monotonic() - start, 3), output)

    def wait(self, process, deadline):
        code = None
        while code is None and time.monotonic() < deadline and not self.stopped.is_set():
            try:
                code = process.wait(min(0.2, max(0, deadline - time.monotonic())))
            except subprocess.TimeoutExpired:
                pass
        try:
            os.killpg(process.pid, signal.SIGKILL)
            # One that is stuck in the driver may never end.
            process.wait(2)
        except (ProcessLookupError, subprocess.TimeoutExpired):
            pass
        if code is None:
            return "timed out"
        return "passed" if code == 0 else "crashed" if code < 0 else "failed"


class Results:
    """What is known so far. It is saved as it grows, so that it outlives this script."""

    def __init__(self, folder, header):
        self.folder = folder
        self.header = header
        self.cases = []
        self.lock = threading.Lock()
        self.saved = 0

    def plan(self, program, name):
        case = {"kind": program["kind"], "program": program["name"], "name": name, "status": "not run"}
        self.cases.append(case)
        return case

    def record(self, case, **facts):
        with self.lock:
            case.update(facts)
            if case["status"] not in GOOD or case["kind"] != "test" or time.monotonic() > self.saved + 2:
                self.save()

    def save(self):
        counts = collections.Counter(case["status"] for case in self.cases)
        unfinished = self.folder / "results.tmp"
        unfinished.write_text(json.dumps({**self.header, "counts": counts, "cases": self.cases}, indent=1))
        unfinished.replace(self.folder / "results.json")
        self.saved = time.monotonic()

    def succeeded(self):
        statuses = {case["status"] for case in self.cases}
        return "error" not in self.header and "passed" in statuses and statuses <= set(GOOD)


def list_tests(runner, results, suite, most):
    """Plans a suite's first tests. A suite that cannot list any is itself a failed case."""
    listings = []
    for flags in ([], ["--ignored"]):
        ended = runner.run([suite["path"], "--list", "--format=terse", *flags], 20, keep=1 << 24)
        listings.append([line[: -len(": test")] for line in ended.output.splitlines() if line.endswith(": test")])
        if ended.status != "passed" or not listings[0]:
            results.record(results.plan(suite, "--list"), status="failed", output=ended.output or "it has no tests")
            return []
    names, ignored = listings
    for name in ignored:
        results.plan(suite, name)["status"] = "ignored"
    wanted = [name for name in names if name not in ignored][:most]
    return [(suite, results.plan(suite, name)) for name in wanted]


def run_tests(runner, results, suites, jobs, limit, most):
    def run(suite, case):
        return runner.run([suite["path"], "--exact", case["name"], "--nocapture"], min(limit, runner.left(TESTS_SHARE)))

    def first_run(job):
        ended = run(*job)
        status = "failed" if ended.status == "passed" and " 1 passed;" not in ended.output else ended.status
        output = {} if status == "passed" else {"output": ended.output}
        results.record(job[1], status=status, wall_seconds=ended.seconds, **output)

    # In turns, so that a short budget leaves no suite out.
    turns = itertools.zip_longest(*(list_tests(runner, results, suite, most) for suite in suites))
    planned = [job for turn in turns for job in turn if job]
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        list(pool.map(first_run, planned))
    # A failure stays one. This only tells whether it takes the other tests' company.
    for suite, case in [job for job in planned if job[1]["status"] in ("failed", "crashed")][:10]:
        results.record(case, alone=run(suite, case).status)


def run_timed(runner, results, planned, for_operations):
    """Runs examples and benchmarks one at a time, each with a fair share of the time that is left."""
    for done, (program, case) in enumerate(sorted(planned, key=lambda job: job[0]["name"] == OPERATIONS)):
        limit, command = runner.left() / min(len(planned) - done, 3), [program["path"]]
        if program["name"] == OPERATIONS:
            budget = max(0, int(limit - min(10, limit / 10)))
            command += ["--out", str(results.folder.resolve()), "--budget", str(budget), *shlex.split(for_operations)]
        with tempfile.TemporaryDirectory() as folder:
            figures = Path(folder) / "figures.jsonl"
            ended = runner.run(command, limit, {"BIPLANE_FIGURES": str(figures)})
            lines = figures.read_text().splitlines(keepends=True) if figures.exists() else []
        figures = [json.loads(line) for line in lines if line.endswith("\n")]
        results.record(case, status=ended.status, wall_seconds=ended.seconds, output=ended.output, figures=figures)


def driver_version(runner):
    for path in ("/proc/driver/nvidia/version", "/sys/module/amdgpu/version", "/opt/rocm/.info/version"):
        try:
            return f"{path}: {Path(path).read_text().splitlines()[0]}"
        except (OSError, IndexError):
            pass
    ended = runner.run(["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"], 10)
    return ended.output.strip() if ended.status == "passed" else "unknown"


def open_device(runner, manifest, probe):
    """Gives the device's description, or raises RuntimeError with the reason why nothing can run."""
    if manifest["machine"] != platform.machine():
        raise RuntimeError(f"the archive is for {manifest['machine']}, and this machine is {platform.machine()}")
    ended = runner.run([probe["path"]], 60)
    if ended.status != "passed":
        needed, (library, version) = ".".join(map(str, manifest["glibc"])), platform.libc_ver()
        hint = ""
        if library != "glibc" or [int(number) for number in version.split(".")[:2]] < manifest["glibc"][:2]:
            hint = f"\nThe programs need glibc {needed}, and this machine has {version}. Pack on an older system."
        raise RuntimeError(f"cannot open the device ({ended.status}): {ended.output.strip()}{hint}")
    device = json.loads(next(line for line in ended.output.splitlines() if line.startswith("{")))
    return {**device, "driver": driver_version(runner) if device["is_card"] else None}


def summary(results):
    header, lines = results.header, []
    bad = [case for case in results.cases if case["status"] not in (*GOOD, "not run")]
    for case in bad[:5]:
        lines += [f"--- {case['program']} {case['name']}: {case['status']}", case["output"].strip()[-600:]]
    for case in results.cases:
        if case["kind"] != "test" and case["status"] == "passed":
            lines += [f"--- {case['kind']} {case['program']}", case["output"].rstrip()[-2500:]]
    lines += ["", f"commit {header['commit']}"]
    if "device" in header:
        device = header["device"]
        lines.append(f"device {device['description']}" + (f", driver {device['driver']}" if device["driver"] else ""))
        if not device["is_card"]:
            lines.append("No card was used: no time here or in results.json says anything about one.")
    if not header["optimized"]:
        lines.append("The programs are unoptimised: their times on the host mean nothing.")
    for (kind, program), cases in itertools.groupby(sorted(results.cases, key=place), place):
        counts = collections.Counter(case["status"] for case in cases)
        lines.append(f"{kind:8}{program:32}" + ", ".join(f"{count} {status}" for status, count in counts.items()))
    lines += [f"{case['status']}: {case['program']} {case['name']}" for case in bad[:20]]
    lines += [f"error: {header['error']}"] if "error" in header else []
    lines.append(f"{'ok' if results.succeeded() else 'FAILED'} after {header['wall_seconds']:.0f} s")
    return "\n".join(lines) + "\n"


def place(case):
    return case["kind"], case["program"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the programs whose names hold one of these words")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT") or ".", help="default: $OUT, or else here")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS, help="seconds for everything")
    parser.add_argument("--case-limit", type=float, default=CASE_SECONDS, help="seconds for one test")
    parser.add_argument("--jobs", type=int, default=min(MOST_JOBS, len(os.sched_getaffinity(0))), help="tests at once")
    parser.add_argument("--most-tests", type=int, metavar="N", help="of each suite, for a quick look")
    parser.add_argument("--operations", default="", metavar="ARGUMENTS", help="for the benchmark of operations")
    options = parser.parse_args()

    root = Path(__file__).resolve().parent
    manifest = json.loads((root / "manifest.json").read_text())
    programs = [{**program, "path": str(root / program["path"])} for program in manifest["programs"]]
    probe = next(program for program in programs if program["kind"] == "bin")
    programs = [p for p in programs if not options.only or any(word in p["name"] for word in options.only)]
    environment = {**os.environ, "BIPLANE_LLVM": str(root / manifest["llvm"]), "RUST_BACKTRACE": "0"}
    environment.setdefault("BIPLANE_PYTHON", sys.executable)
    environment.setdefault("BIPLANE_CACHE", "off")
    runner = Runner(environment, options.budget)
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: runner.stopped.set())

    options.out.mkdir(parents=True, exist_ok=True)
    header = {key: manifest[key] for key in ("commit", "rustc", "optimized")}
    header["host"] = {"system": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()}
    results = Results(options.out, header)
    try:
        header["device"] = open_device(runner, manifest, probe)
    except RuntimeError as error:
        header["error"] = str(error)
    else:
        # Without this, the suites would take the simulator.
        environment["BIPLANE_DEVICE"] = header["device"]["name"]
        timed = [(p, results.plan(p, "main")) for p in programs if p["kind"] in ("example", "bench")]
        suites = [program for program in programs if program["kind"] == "test"]
        run_tests(runner, results, suites, max(1, options.jobs), options.case_limit, options.most_tests)
        run_timed(runner, results, timed, options.operations)
    header["wall_seconds"] = round(time.monotonic() - runner.start, 1)
    results.save()
    text = summary(results)
    (options.out / "summary.txt").write_bytes(text.encode())
    sys.stdout.buffer.write(text.encode())
    return 0 if results.succeeded() else 1


if __name__ == "__main__":
    sys.exit(main())
