"""Run the WKSMOTE paper's study, and write its tables and chart."""

import argparse
from pathlib import Path

from benchmarks.wksmote_study import trials
from benchmarks.wksmote_study.chart import save_mcc_chart
from benchmarks.wksmote_study.run import PARTS, run
from benchmarks.wksmote_study.tables import markdown


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wksmote_study", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one split, small grids, fewer rows")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--output", type=Path, default=Path("build/wksmote_study"))
    parser.add_argument("--resume", action="store_true", help="keep the trials already logged")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    options = parser.parse_args(arguments)
    folder = options.output / ("quick" if options.quick else "full")
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "trials.jsonl"
    if not options.resume:
        log.unlink(missing_ok=True)
    results = run(options.parts, trials.QUICK if options.quick else trials.FULL, log, options.jobs)
    tables = markdown(results, options.parts)
    (folder / "tables.md").write_text(tables, encoding="utf-8")
    if "a" in options.parts:
        save_mcc_chart(results, folder / "wksmote_mcc.png")
    print(f"{tables}\nWritten to {folder}")


if __name__ == "__main__":
    main()
