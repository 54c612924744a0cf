"""Run Python again, so that it and every Python that it starts begin with the simulator."""

import os
import sys

from tests.simulator import FOLDER

paths = FOLDER / "site", FOLDER.parents[1]
environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
os.execve(sys.executable, [sys.executable, *sys.argv[1:]], environment)
