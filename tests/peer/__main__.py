"""Run the peer's tests and judge the outcome. Arguments go to pytest."""

import sys
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.peer.aliasing import PEER, alias
from tests.peer.expectations import EXPECTED_FAILURES, FILES_LEFT_OUT, TESTS_LEFT_OUT
from tests.peer.wording import ignore_wording

LEAST_SHARE = 0.95


def _reason(table, name):
    return next((why for pattern, why in table.items() if fnmatchcase(name, pattern)), None)


def _name(nodeid):
    return nodeid.rpartition("::")[0].rpartition("/")[2] + "::" + nodeid.rpartition("::")[2]


class Judge:
    def __init__(self):
        self.outcomes, self.reasons = {}, Counter()

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not _reason(TESTS_LEFT_OUT, _name(item.nodeid))]
        for item in items:
            if why := _reason(EXPECTED_FAILURES, _name(item.nodeid)):
                item.add_marker(pytest.mark.xfail(reason=f"gpuimb: {why}", strict=True))

    def pytest_runtest_logreport(self, report):
        why = getattr(report, "wasxfail", "")
        if report.failed:
            self.outcomes[report.nodeid] = "failed"
        elif report.skipped and why.startswith("gpuimb: "):
            self.outcomes[report.nodeid] = "expected"
            self.reasons[why.removeprefix("gpuimb: ")] += 1
        elif report.skipped:
            self.outcomes[report.nodeid] = "skipped"
        elif report.when == "call":
            self.outcomes[report.nodeid] = "passed"


def _share_passed(title, outcomes):
    tally = Counter(outcomes)
    n_judged = len(outcomes) - tally["skipped"]
    share = tally["passed"] / max(n_judged, 1)
    print(
        f"{title}: {tally['passed']} of {n_judged} passed ({share:.1%}), with {tally['expected']} "
        f"expected failures and {tally['failed']} surprises. The peer itself skips or excuses "
        f"{tally['skipped']} more."
    )
    return share


def main(arguments):
    alias()
    ignore_wording()
    paths = {path.relative_to(PEER).as_posix(): path for path in PEER.rglob("tests/test_*.py")}
    judge = Judge()
    with tempfile.TemporaryDirectory() as folder:
        # Links, so that pytest neither imports the real package around them nor reads our config.
        for name, path in paths.items():
            if not _reason(FILES_LEFT_OUT, name):
                link = Path(folder, "peer_tests", name.replace("/tests/", "/"))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        options = ["-q", "--import-mode=importlib", "--disable-warnings", "-p", "no:cacheprovider"]
        status = pytest.main([folder, *options, *arguments], plugins=[judge])
    for why, count in judge.reasons.most_common():
        print(f"{count:4} expected: {why}")
    # The estimator checks are so many that they would hide a fall among the written tests.
    written = [
        outcome
        for test, outcome in judge.outcomes.items()
        if "::test_estimators_" not in test or "common" not in test
    ]
    shares = _share_passed("Written tests", written), _share_passed("All", judge.outcomes.values())
    return int(status != 0 or min(shares) < LEAST_SHARE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
