"""Translate PTX to C, one statement at a time. An instruction that is not known here raises."""

import re

from tests.simulator.instructions import Instruction, bits_of

_DECLARATION = re.compile(
    r"(?:\.\w+ +)*?\.(reg|param|local|shared|global|const)\b.*?\.(pred|[busf]\d+) +"
    r"(?:\.ptr .*?align \d+ +)?([^=]*?)(?: *= *(.*))?",
    re.S,
)
_HEADER = re.compile(r"\.(entry|func) *(?:\((.*?)\))? *([\w$]+)\s*(?:\((.*?)\))?[^;{]*", re.S)
_WAITS = re.compile(r"\b(bar|barrier|shfl|vote|wmma)\.")
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")


def _variable(text):
    """(state space, element type, names, initial values)."""
    return _DECLARATION.fullmatch(" ".join(text.split())).groups()


def _array(kind, declarator):
    name, _, length = declarator.strip().rstrip("]").partition("[")
    return name, bits_of(kind) // 8 * int(length or ("[" not in declarator))


class _Function:
    def __init__(self, body, shared):
        self.registers, self.shared, self.shared_bytes = {}, {}, 0
        # Floats that live in float registers run several times as fast.
        written = re.findall(r"\b(?:add|sub|mul|fma|min|max)[.\w]*\.(f32|f64)\s+(%\w+)", body)
        self.floats = {name: kind for kind, name in written}
        self.used = set(re.findall(r"%\w+", body))
        for name, size in sorted(shared.items(), key=lambda item: not item[1]):
            if re.search(rf"{re.escape(name)}\b", body):
                self._share(name, size)
        self.lines = [self._statement(text) for text in _STATEMENT.findall(body)]

    def _share(self, name, size):
        self.shared[name] = self.shared_bytes
        self.shared_bytes += -(-size // 32) * 32

    def _statement(self, text):
        if text in "{}" or text.endswith(":"):
            return text + ";" * text.endswith(":")
        text = text.rstrip(";")
        if text.startswith(".pragma"):
            return ""
        if not text.startswith("."):
            return Instruction(text, self.registers, self.shared).translated()
        space, kind, names, _ = _variable(text)
        if space == "reg":
            return " ".join(self._register(name.strip(), kind) for name in names.split(","))
        name, size = _array(kind, names)
        if space == "shared":
            self._share(name, size)
            return ""
        return f"u8 {name}[{size}] __attribute__((aligned(16)));"

    def _register(self, declarator, kind):
        stem, _, count = declarator.rstrip(">").partition("<")
        names = self.used & {f"{stem}{i}" for i in range(int(count))} if count else {stem}
        for name in names:
            self.registers[name] = self.floats.get(name, f"u{bits_of(kind)}")
        return "".join(f"{self.registers[n]} {n.replace('%', 'r_')};" for n in sorted(names))


def _body_end(text, start):
    depth = 0
    for brace in re.finditer("[{}]", text[start:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return start + brace.end()


def translate(ptx):
    text = re.sub(r"//.*|/\*.*?\*/|\.(?:version|target|address_size) .*", "", ptx)
    out, shared, at = ['#include "device.h"'], {}, 0
    while header := _HEADER.search(text, at):
        for statement in text[at : header.start()].split(";")[:-1]:
            if ".pragma" in statement:
                continue
            space, kind, declarator, values = _variable(statement)
            if space == "shared":
                shared.update([_array(kind, declarator)])
            elif text.count(declarator.partition("[")[0]) > 1:
                typed = f"static u{bits_of(kind)} {declarator} __attribute__((aligned(16)))"
                out.append(f"{typed} = {values};" if values else f"{typed};")
        role, result, name, listed = header.groups()
        declared = filter(str.strip, [result or "", *(listed or "").split(",")])
        parameters = [_array(*_variable(parameter)[1:3]) for parameter in declared]
        signature = f"static void {name}(const Thread* t"
        signature += "".join(f", u8* {parameter}" for parameter, _ in parameters) + ")"
        at = header.end() + 1
        if text[header.end()] == ";":
            failing = name == "__assertfail"
            out.append(signature + ('{ sim_fault("a failed assertion"); }' if failing else ";"))
            continue
        at = _body_end(text, header.end())
        body = text[header.end() : at]
        function = _Function(body, shared)
        out += [signature, *function.lines]
        if role == "entry":
            passed = "".join(f", a[{i}]" for i in range(len(parameters)))
            sizes = ", ".join(str(size) for _, size in parameters)
            out += [
                f"static void run_{name}(const Thread* t, u8** a) {{ {name}(t{passed}); }}",
                f"const Kernel kernel_{name} = {{run_{name}, {int(bool(_WAITS.search(body)))}, "
                f"{function.shared_bytes}, {len(parameters)}, {{{sizes}}}}};",
            ]
    return "\n".join(out)
