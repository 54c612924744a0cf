"""Count instructions in the filters' machine code, with no GPU."""

import re
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, dok_matrix

from benchmarks.measuring import print_header, print_row
from gpuimb.backend.cuda.launch import options_for, source_of

ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]


@cache
def build(file, dtype, architecture, depth=0):
    """The PTX, ptxas's report and the machine code. `-ftz=true` is what CuPy adds."""
    from cupy.cuda import nvrtc

    options = [*options_for(dtype, depth), "-ftz=true", f"-arch=sm_{architecture}", "-Xptxas=-v"]
    program = nvrtc.createProgram(source_of(file), f"{file}.cu", [], [])
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def listing(cubin):
    """The lines of the kernel `sweep`: instructions, and labels, which end in a colon."""
    tool = Path(find_spec("nvidia.cu13").submodule_search_locations[0]) / "bin" / "nvdisasm"
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin + b"\0")  # CuPy drops the last byte
        text = subprocess.check_output([tool, "-c", file.name], text=True)
    text = text.partition(".text.sweep:")[2].partition(".section")[0]
    return [a or b for a, b in re.findall(r"/\*\w+\*/\s+(.*?) ?;|^(\.L\w+:)", text, re.M)]


def filter_loop(lines, n_products=128):
    """The instructions of one round of the loop over a tile, or over 16 columns, if no pair passes.

    That is the shortest way through so many HMMA, and through the copy to shared memory that comes
    between, back to the first.
    """
    graph = dok_matrix((len(lines) + 1,) * 2)
    for at, line in enumerate(lines):
        if not re.match(r"BRA\S* `|EXIT|RET", line):
            graph[at, at + 1] = 1
        if jump := re.search(r"\bBRA\S* .*`\((\S+)\)", line):
            graph[at, lines.index(f"{jump[1]}:")] = 1
    products = [at for at, line in enumerate(lines) if "HMMA" in line][:n_products]
    copies = [at for at, line in enumerate(lines) if re.search(r"LDGSTS|STS\.128", line)]
    steps = csgraph.shortest_path(graph.T.tocsr(), indices=products[0])
    stops = [*products, min(copies, key=steps.__getitem__), products[0]]
    following = csgraph.shortest_path(graph.T.tocsr(), indices=stops, return_predecessors=True)[1]
    loop, at = [], stops[0]
    for stop, toward_it in zip(stops, following, strict=True):
        while at != stop:
            loop.append(lines[at])
            at = toward_it[at]
    return [line for line in loop if not line.endswith(":")]


def main():
    print_header("Filter", "GPU", "Registers", "Shared bytes", "HMMA", "All", "For each HMMA")
    for file, depth in ("narrow_filter", 32), ("narrow_filter", 64), ("wide_filter", 0):
        for architecture in ARCHITECTURES:
            _, report, cubin = build(file, np.float32, architecture, depth)
            used = re.search(r"'sweep'.*?Used (\d+) registers.*?(\d+) bytes smem", report, re.S)
            loop = filter_loop(listing(cubin), (4 * depth or 32) * (1 + (architecture == 75)))
            n = sum("HMMA" in line for line in loop)
            name = f"{file}, {depth or 'any'} columns"
            print_row(
                name, f"sm_{architecture}", *used.groups(), n, len(loop), f"{len(loop) / n:.2f}"
            )


if __name__ == "__main__":
    main()
