"""Run steps in a worker process, which is replaced only if it fails or hangs.

A step is a generator. Each dict that it yields goes into the record at once.
"""

import json
import multiprocessing
import time
import traceback
import warnings
from contextlib import suppress

import numpy as np
import psutil

import gpuimb


class WrongAnswerError(Exception):
    def __init__(self, message, **arrays):
        super().__init__(message)
        self.arrays = arrays


def _serve(pipe, evidence):
    warnings.simplefilter("ignore")
    gpuimb.set_config(backend="cuda", progress=False)
    while True:
        step = pipe.recv()
        try:
            for figures in step():
                pipe.send(figures)
            pipe.send({"finished": True})
        except WrongAnswerError as fault:
            np.savez_compressed(evidence, **fault.arrays)
            pipe.send({"fault": str(fault), "arrays": str(evidence)})
        except Exception:
            pipe.send({"error": traceback.format_exc()[-4000:]})


class _Worker:
    def __init__(self, evidence):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, evidence), daemon=True)
        self._process.start()
        theirs.close()

    def figures_of(self, step, deadline):
        """It ends early at the deadline."""
        self._pipe.send(step)
        try:
            while (left := deadline - time.monotonic()) > 0 and self._pipe.poll(left):
                yield (figures := self._pipe.recv())
                if figures.keys() & {"finished", "fault", "error"}:
                    return
        except (EOFError, ConnectionError):
            yield {"error": "The process died."}

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                child.kill()
        self._process.kill()
        self._process.join()
        self._pipe.close()


def is_good(result):
    return result.get("finished", False)


def run(steps, record, out, minutes, step_minutes):
    def save():
        out.write_text(json.dumps(record, indent=1) + "\n")

    out.parent.mkdir(parents=True, exist_ok=True)
    end, evidence = time.monotonic() + 60 * minutes, out.with_suffix(".fault.npz")
    worker = _Worker(evidence)
    try:
        for name, step in steps:
            if is_good(record["steps"].get(name, {})):
                continue
            if time.monotonic() >= end:
                return
            result = record["steps"][name] = {}
            deadline = min(end, time.monotonic() + 60 * step_minutes)
            for figures in worker.figures_of(step, deadline):
                result |= figures
                save()
            is_cut_off = not result.keys() & {"finished", "fault", "error"}
            if is_cut_off and deadline < end:
                result["error"] = f"It was cut off after {step_minutes:g} minutes."
            print(f"{name}: {result}", flush=True)
            if "fault" in result or (is_cut_off and deadline == end):
                return
            if "error" in result:  # after most CUDA errors, nothing else works in that process
                worker.kill()
                worker = _Worker(evidence)
        record["complete"] = True
    finally:
        worker.kill()
        save()
