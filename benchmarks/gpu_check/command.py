"""The command line, and the lines that it ends with."""

import argparse
import datetime
import json
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import gpuimb
from benchmarks import gpu_check
from benchmarks.gpu_check import ROOT, runner, source_hash
from benchmarks.gpu_check.order import steps
from cpu_fallback import native
from cpu_fallback.kernels.build import build
from gpuimb._core.arrays import namespace_on
from gpuimb.backend.choice import why_no_gpu

RECORD = ROOT / "benchmarks" / "results" / "gpu.json"


def _parser():
    parser = argparse.ArgumentParser(description=gpu_check.__doc__)
    parser.add_argument("--out", type=Path, default=RECORD)
    parser.add_argument("--data", type=Path, help="a CSV to resample too, the label last")
    parser.add_argument("--tune", action="store_true", help="time each shape of the search instead")
    parser.add_argument("--no-tests", dest="tests", action="store_false")
    parser.add_argument("-k", default="", help="which tests to run, as in pytest")
    parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
    parser.add_argument("--step-minutes", type=float, default=2, help="give up a step after this")
    parser.add_argument("--resume", action="store_true", help="keep the record's good steps")
    parser.add_argument("--scale", type=float, default=1, help="of the rows, for a small GPU")
    return parser


def _build_cpu_library(parser):
    """Without it, the CPU's side of a comparison would take most of the time."""
    compiler = [] if find_spec("ziglang") else [shutil.which("c++")]
    if compiler == [None]:
        parser.error(
            f"{native.LIBRARY} is not built, and there is no compiler. Run `pip install "
            "ziglang==0.14.1`, or copy that file from another machine."
        )
    print("Building the CPU's library.", flush=True)
    try:
        build(native.LIBRARY, compiler=compiler)
    except subprocess.CalledProcessError as error:
        parser.error(f"the CPU's library did not build: {error}")


def summary(record):
    results = record["steps"]
    lines = [
        f"gpuimb {gpuimb.__version__} ({record['source_hash'][:8]}) on {record['device']}, "
        f"CuPy {record['cupy']}, driver {record['driver']}, {record['date']}"
    ]
    by_rows = {}
    for result in filter(runner.is_good, results.values()):
        if "sampler" in result:
            by_rows.setdefault(result["rows"], []).append(
                "{sampler} {seconds:.3g}".format(**result)
            )
    lines += [f"Seconds on {rows:,} rows: {', '.join(times)}" for rows, times in by_rows.items()]
    passed, failed = (sum(r.get(n, 0) for r in results.values()) for n in ("passed", "failed"))
    lines.append(
        f"{sum(map(runner.is_good, results.values()))} steps finished and were right. "
        f"Tests: {passed} passed, {failed} failed."
    )
    for name, result in results.items():
        if "fault" in result:
            lines.append(f"WRONG in {name!r}: {result['fault']}. Attach {result['arrays']}.")
        elif "error" in result:
            lines.append(f"FAILED in {name!r}: {result['error'].strip().splitlines()[-1]}")
    if not record["complete"] and not any("fault" in result for result in results.values()):
        lines.append("Time ran out before the last step. --resume goes on from there.")
    return "\n".join(lines)


def main(arguments=None):
    options = (parser := _parser()).parse_args(arguments)
    if obstacle := why_no_gpu():
        parser.error(f"there is no GPU to check: {obstacle}")
    runtime = (cupy := namespace_on(0)).cuda.runtime
    device = runtime.getDeviceProperties(0)["name"].decode()
    if "not a GPU" in device and options.out.resolve() == RECORD.resolve():
        parser.error("only a real GPU writes that record: give a rehearsal another --out")
    if native.why_no_kernels():
        _build_cpu_library(parser)
    setting = {"device": device, "cupy": cupy.__version__, "driver": runtime.driverGetVersion()}
    setting |= {"source_hash": source_hash(), "scale": options.scale}
    record = {**setting, "date": datetime.date.today().isoformat(), "complete": False, "steps": {}}
    if options.resume:
        earlier = json.loads(options.out.read_text())
        if any(earlier[key] != value for key, value in setting.items()):
            parser.error("the record is of another device, scale or code: leave out --resume")
        record["steps"] = earlier["steps"]
    runner.run(steps(options), record, options.out, options.minutes, options.step_minutes)
    print(f"\nTo report this, paste these lines and attach {options.out}:\n\n{summary(record)}")
    return int(not (record["complete"] and all(map(runner.is_good, record["steps"].values()))))
