"""Runs the archive's script on stand-in programs that fail in each way."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PROBE = """echo '{"name": "sim:sm_90a", "description": "sim:sm_90a", "is_card": false}'"""
BENCH = """printf '{"kernel": "saxpy"}\\n{"cut' > "$BIPLANE_FIGURES"; kill -ABRT $$"""
KINDS = {"suite-operations": "bench"}


def suite(*tests):
    return f"""
        case "$*" in
            *--ignored) echo 'skips: test' ;;
            --list*) printf '%s: test\\n' skips {" ".join(tests)} ;;
            *passes*) [ "$BIPLANE_DEVICE" = sim:sm_90a ] && echo 'test result: ok. 1 passed; 0 failed' ;;
            *vanishes*) exit 0 ;;
            *fails*) exit 101 ;;
            *crashes*) kill -SEGV $$ ;;
            *hangs*) sleep 60 ;;
        esac"""


def run(programs, *arguments, glibc=(2, 2)):
    """Gives the exit status, the results, and each case's status."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        shutil.copy(Path(__file__).with_name("run.py"), root)
        programs = {"bin": PROBE, **programs}
        for name, script in programs.items():
            (root / name).write_text(f"#!/bin/sh\n{script}\n")
            (root / name).chmod(0o755)
        manifest = {"commit": "c0ffee", "rustc": "", "optimized": True, "llvm": "", "glibc": glibc}
        manifest["programs"] = [{"kind": KINDS.get(name, name), "name": name, "path": name} for name in programs]
        (root / "manifest.json").write_text(json.dumps({**manifest, "machine": platform.machine()}))
        environment = {"PATH": os.defpath, "OUT": str(root / "out")}
        ended = subprocess.run([sys.executable, root / "run.py", *arguments], env=environment, capture_output=True)
        results = json.loads((root / "out/results.json").read_text())
    return ended.returncode, results, {case["name"]: case["status"] for case in results["cases"]}


class Script(unittest.TestCase):
    def test_a_clean_run_succeeds(self):
        code, results, statuses = run({"test": suite("passes")})
        self.assertEqual((code, results["commit"], statuses), (0, "c0ffee", {"skips": "ignored", "passes": "passed"}))

    def test_no_failure_loses_another_case(self):
        tests = suite("hangs", "crashes", "fails", "vanishes", "passes")
        code, results, statuses = run({"test": tests, "bench": BENCH}, "--case-limit=2", "--jobs=1")
        expected = {"hangs": "timed out", "crashes": "crashed", "fails": "failed", "vanishes": "failed"}
        self.assertEqual((code, statuses), (1, {**expected, "passes": "passed", "skips": "ignored", "main": "crashed"}))
        self.assertEqual(results["cases"][0]["figures"], [{"kernel": "saxpy"}])

    def test_the_budget_holds_and_leaves_time_for_benchmarks(self):
        start = time.monotonic()
        code, _, statuses = run({"test": suite("hangs", "passes"), "bench": "true"}, "--budget=4", "--jobs=1")
        self.assertLess(time.monotonic() - start, 30)
        self.assertEqual([code, *map(statuses.get, ("hangs", "passes", "main"))], [1, "timed out", "not run", "passed"])

    def test_the_operations_get_the_time_that_is_left_and_their_arguments(self):
        programs = {"suite-operations": 'printf "%s\\n" "$@"', "bench": "true"}
        _, results, _ = run(programs, "--budget=300", "--operations=--resume 'softmax f32'")
        out, folder, budget, seconds, *rest = results["cases"][0]["output"].splitlines()
        self.assertEqual([out, Path(folder).name, budget, rest], ["--out", "out", "--budget", ["--resume", "softmax f32"]])
        self.assertTrue(200 < int(seconds) < 290, seconds)

    def test_a_quick_look_takes_the_first_tests_that_are_not_ignored(self):
        code, _, statuses = run({"test": suite("passes", "fails")}, "--most-tests=1")
        self.assertEqual((code, statuses), (0, {"skips": "ignored", "passes": "passed"}))

    def test_an_empty_suite_fails(self):
        self.assertEqual(run({"test": "true", "bench": "true"})[0], 1)

    def test_an_old_glibc_is_named(self):
        code, results, _ = run({"bin": "exit 1"}, glibc=(9, 99))
        self.assertEqual(code, 1)
        self.assertIn("glibc 9.99", results["error"])
