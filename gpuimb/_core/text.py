"""Plain-text tables and lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table as text, with all but its first column aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    lines = (
        "  ".join(
            cell.rjust(width) if position else cell.ljust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=False))
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def listed(parts: Sequence[str]) -> str:
    return ", ".join(parts[:5]) + (f" and {len(parts) - 5:,} more" if len(parts) > 5 else "")


def plain_label(label: Any) -> Any:
    """A label as a plain Python value, so that a message shows 1 and not np.int64(1)."""
    return label.item() if isinstance(label, np.generic) else label


def label_name(label: Any) -> str:
    return f"label {plain_label(label)!r}"
