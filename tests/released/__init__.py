"""What each release promised: its names and signatures, and objects that it pickled.

`python -m tests.released` adds the files for the current version, and so does `comparisons.py`.
The pickles of older versions are never rewritten.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
