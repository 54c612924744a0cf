"""Test and time the CUDA back end on a real GPU, and write a record of the run.

It runs from the source tree, with no install or network. The record is rewritten after every
step, so a run that is cut short keeps what it has.
"""

import argparse
import datetime
import hashlib
import json
import subprocess
import sys
import time
import traceback
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

import gpuimb
from benchmarks import gpu_timings
from gpuimb.backend.arrays import namespace_on
from gpuimb.backend.choice import why_no_gpu

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "benchmarks" / "results" / "gpu.json"


def source_hash():
    digest, folder = hashlib.sha256(), ROOT / "gpuimb" / "backend" / "cuda"
    for path in sorted(p for p in folder.rglob("*") if p.suffix in (".py", ".cu", ".cuh")):
        digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def run_tests(selection, seconds):
    """Counted from pytest's running output, which a time-out or a crash leaves intact."""
    command = [sys.executable, "-u", "-m", "pytest", "-v", "--tb=short", *selection]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as tests:
        with suppress(subprocess.TimeoutExpired):
            tests.communicate(timeout=seconds)
        tests.kill()
        output = tests.communicate()[0]
    lines = [line for line in output.splitlines() if not line.startswith(("FAILED", "ERROR"))]
    failed = [line for line in lines if " FAILED " in line or " ERROR " in line]
    if tests.returncode:
        print(output[-6000:])
    return {
        "tests_passed": sum(" PASSED " in line for line in lines),
        "tests_failed": len(failed) or int(tests.returncode != 0),
        "tests_finished": tests.returncode in (0, 1),
        "failures": failed,
    }


def check(options):
    deadline, cupy = time.monotonic() + 60 * options.minutes, namespace_on(0)
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
    record = {
        "device": name.decode(),
        "date": datetime.date.today().isoformat(),
        "cupy": cupy.__version__,
        "source_hash": source_hash(),
        "tests_passed": 0,
        "tests_failed": 0,
        "complete": False,
        "timings": {},
    }

    def save(**news):
        record.update(news)
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(record, indent=1) + "\n")

    save()
    if options.tests:
        emulated = ["tests/test_published_forms.py", "-k", "emulated"]
        save(
            **run_tests(
                emulated if options.emulate else ["tests", "-m", "cuda"], 30 * options.minutes
            )
        )
    steps = gpu_timings.steps(1e-4 if options.emulate else options.scale, options.tune)
    for step, measure in steps:
        if time.monotonic() > deadline:
            return record
        try:
            record["timings"][step] = measure()
        except Exception:
            record["timings"][step] = {"error": traceback.format_exc()}
        print(step, record["timings"][step], flush=True)
        save()
    save(complete=True)
    return record


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RECORD)
    parser.add_argument("--tune", action="store_true", help="time each shape of the search instead")
    parser.add_argument("--no-tests", dest="tests", action="store_false")
    parser.add_argument("--minutes", type=float, default=7, help="start no step after this long")
    parser.add_argument("--scale", type=float, default=1, help="of the rows, for a small GPU")
    parser.add_argument("--emulate", action="store_true", help="rehearse, with no GPU")
    options = parser.parse_args(arguments)
    equipment = nullcontext()
    if options.emulate:
        from tests.emulation import emulated_gpu

        if options.out.resolve() == RECORD.resolve():
            parser.error("only a real GPU writes that record: give --emulate another --out")
        equipment = emulated_gpu()
    elif obstacle := why_no_gpu():
        parser.error(f"there is no GPU to check: {obstacle}")
    with equipment, gpuimb.config_context(backend="cuda"), warnings.catch_warnings(action="ignore"):
        record = check(options)
    wrong = [t for t in record["timings"].values() if "error" in t or t.get("same_rows") is False]
    return int(bool(record["tests_failed"] or wrong))


if __name__ == "__main__":
    sys.exit(main())
