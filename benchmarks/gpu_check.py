"""Test and time the CUDA back end on a GPU, the most telling steps first, and keep a record.

It runs from the source tree, with no install or network. Steps run in a worker process that is
replaced if it fails or hangs, and the record is rewritten after each. The exit status is 0 only
if every step finished and was right.
"""

import argparse
import datetime
import hashlib
import json
import re
import subprocess
import sys
import time
import traceback
import warnings
from functools import partial
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor

import gpuimb
from benchmarks import gpu_steps
from gpuimb._core.arrays import namespace_on
from gpuimb.backend.choice import why_no_gpu

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "benchmarks" / "results" / "gpu.json"
SEARCH_TESTS = "tests/backend/test_search.py"


def source_hash():
    digest, folder = hashlib.sha256(), ROOT / "gpuimb" / "backend" / "cuda"
    for path in sorted(p for p in folder.rglob("*") if p.suffix in (".py", ".cu", ".cuh")):
        digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def _pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def run_tests(file, keywords):
    done = _pytest(file, "-k", keywords)
    tallies = re.findall(r"(\d+) (passed|skipped|failed)", done.stdout.strip().rpartition("\n")[2])
    result = {outcome: int(n) for n, outcome in tallies}
    failed = done.returncode not in (0, 5)  # 5: no test was selected
    return {**result, "error": (done.stdout + done.stderr)[-4000:]} if failed else result


def other_test_files(keywords):
    """A file that cannot be imported is listed too, and fails as a step of its own."""
    listing = _pytest("tests", "--collect-only", "-k", keywords).stdout
    found = re.findall(r"^(?:ERROR )?(tests/\S+?\.py)", listing, re.M)
    return sorted(set(found) - {SEARCH_TESTS})


def steps(options):
    """(name, a function that gives its result)."""
    yield "self-check", gpu_steps.self_checked
    if options.tune:
        yield from gpu_steps.tunings(options.scale)
        return
    yield from gpu_steps.main_job(options.scale, options.data)
    if options.tests:
        yield SEARCH_TESTS, partial(run_tests, SEARCH_TESTS, options.k)
    yield from gpu_steps.timings(options.scale)
    for file in other_test_files(options.k) if options.tests else []:
        yield file, partial(run_tests, file, options.k)


def _on_gpu(step):
    with gpuimb.config_context(backend="cuda"), warnings.catch_warnings(action="ignore"):
        return step()


def is_good(result):
    return "error" not in result and result.get("same_rows") is not False


def check(record, options):
    deadline, worker = time.monotonic() + 60 * options.minutes, ProcessPoolExecutor(1)

    def save():
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(record, indent=1) + "\n")

    save()
    for name, step in steps(options):
        if name in record["steps"] and is_good(record["steps"][name]):
            continue
        if (seconds := min(deadline - time.monotonic(), 60 * options.step_minutes)) <= 0:
            print(f"Out of time before {name!r}. Add --resume to go on from there.")
            break
        try:
            result = worker.submit(_on_gpu, step).result(seconds)
        except Exception:  # after most CUDA errors, nothing else works in that process
            result = {"error": traceback.format_exc()[-4000:]}
            worker.shutdown(kill_workers=True)
            worker = ProcessPoolExecutor(1)
        record["steps"][name] = result
        print(f"{name}: {result.get('error', result)}", flush=True)
        save()
    else:
        record["complete"] = True
    worker.shutdown()
    for outcome in "passed", "failed":
        record[f"tests_{outcome}"] = sum(step.get(outcome, 0) for step in record["steps"].values())
    save()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RECORD)
    parser.add_argument("--data", type=Path, help="a CSV for the main job too, the label last")
    parser.add_argument("--tune", action="store_true", help="time each shape of the search instead")
    parser.add_argument("--no-tests", dest="tests", action="store_false")
    parser.add_argument("-k", default="", help="which tests to run, as in pytest")
    parser.add_argument("--minutes", type=float, default=25, help="stop after this long")
    parser.add_argument("--step-minutes", type=float, default=4, help="give up a step after this")
    parser.add_argument("--resume", action="store_true", help="keep the record's good steps")
    parser.add_argument("--scale", type=float, default=1, help="of the rows, for a small GPU")
    options = parser.parse_args(arguments)
    if obstacle := why_no_gpu():
        parser.error(f"there is no GPU to check: {obstacle}")
    cupy = namespace_on(0)
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    if "not a GPU" in device and options.out.resolve() == RECORD.resolve():
        parser.error("only a real GPU writes that record: give a rehearsal another --out")
    setting = {"device": device, "cupy": cupy.__version__, "source_hash": source_hash()}
    record = {**setting, "date": datetime.date.today().isoformat(), "complete": False, "steps": {}}
    if options.resume:
        earlier = json.loads(options.out.read_text())
        if any(earlier[key] != value for key, value in setting.items()):
            parser.error("the record is of another device or other code: leave out --resume")
        record["steps"] = earlier["steps"]
    check(record, options)
    return int(not (record["complete"] and all(map(is_good, record["steps"].values()))))


if __name__ == "__main__":
    sys.exit(main())
