"""What each PTX instruction does, as C."""

import re

_TYPE = re.compile(r"pred|[busf]\d+")
_SPECIAL = re.compile(r"%(n?tid|n?ctaid)\.([xyz])")
_DIRECTED = {"rz", "rm", "rp"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_FLOAT = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "@fabs#({0})",
    "rcp": "1 / {0}",
    "fma": "@fma#({0}, {1}, {2})",
    "min": "{0} < {1} || {1} != {1} ? {0} : {1}",
    "max": "{0} > {1} || {1} != {1} ? {0} : {1}",
    "sqrt": "@sqrt#({0})",
    "rsqrt": "1 / @sqrt#({0})",
    "copysign": "@copysign#({1}, {0})",
    "ex2": "@exp2#({0})",
    "lg2": "@log2#({0})",
}
_INTEGER = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _LOGIC.items()},
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "div": "{1} ? {0} / {1} : -1",
    "rem": "{1} ? {0} % {1} : -1",
    "not": "~{0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "prmt": "permute({0}, {1}, {2})",
    "bmsk": "((1ull << {1}) - 1) << {0}",
    "popc": "@popcountll({0})",
    "clz": "{0} ? @clzll({0}) - 64 + BITS : BITS",
    "brev": "({{ u64 x = {0}, y = 0; for (int i = BITS; i--; x >>= 1) y = 2 * y + x % 2; y; }})",
}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def bits_of(kind):
    return 8 if kind == "pred" else int(kind[1:])


def _c_type(kind):
    return "u8" if kind == "pred" else kind.replace("b", "u")


def _reinterpreted(value, given, wanted):
    if given == wanted:
        return value
    if given[0] == "f":
        value = f"AS(u{given[1:]}, {given}, {value})"
    return f"AS({wanted}, u{wanted[1:]}, {value})" if wanted[0] == "f" else f"(({wanted}){value})"


def _members(operand):
    return [member.strip() for member in operand.strip("{}").split(",")]


class Instruction:
    def __init__(self, text, registers, shared):
        self.text, self.registers, self.shared = text, registers, shared
        self.guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", text, re.S).groups()
        self.name, *self.flags = opcode.split(".")
        self.types = [_c_type(flag) for flag in self.flags if _TYPE.fullmatch(flag)]
        self.type = self.types[-1] if self.types else None
        self.operands = re.findall(r"\{.*?\}|\[.*?\]|\(.*?\)|[^,\s]+", rest, re.S)

    def translated(self):
        if method := getattr(self, f"_{self.name}", None):
            code = method()
        elif self.name in (_FLOAT if self.type and self.type[0] == "f" else _INTEGER):
            code = self.arithmetic()
        else:
            raise NotImplementedError(self.text)
        code = code.replace("@", "__builtin_")
        return f"if ({self.read(self.guard, 'u8')}) {{ {code} }}" if self.guard else f"{{ {code} }}"

    def read(self, operand, kind=None):
        kind = kind or self.type
        if operand[0] == "!":
            return f"!{self.read(operand[1:], kind)}"
        if operand in self.registers:
            value = _reinterpreted(operand.replace("%", "r_"), self.registers[operand], kind)
        elif re.fullmatch("0[fFdD][0-9a-fA-F]+", operand):
            value = _reinterpreted(f"0x{operand[2:]}ull", "u64" if kind != "u64" else "s64", kind)
        elif special := _SPECIAL.fullmatch(operand):
            value = f"t->{special[1]}[{'xyz'.index(special[2])}]"
        elif "pred" in self.flags and operand == "-1":
            value = "1"
        else:
            known = {"%laneid": "t->laneid", "%globaltimer": "sim_nanoseconds()", "WARP_SZ": 32}
            known |= self.shared
            value = f"(({kind})(u64){known.get(operand, operand)})"
        return f"ftz({value})" if kind == "f32" and "ftz" in self.flags else value

    def write(self, operand, value, kind=None):
        kind = kind or self.type
        if operand == "_":
            return ""
        if "sat" in self.flags and kind[0] == "f":
            value = f"@fmin(@fmax({value}, 0), 1)"
        value = f"ftz({value})" if kind == "f32" and "ftz" in self.flags else f"({kind})({value})"
        stored = _reinterpreted(value, kind, self.registers[operand])
        return f"{operand.replace('%', 'r_')} = {stored};"

    def inputs(self):
        return [self.read(operand) for operand in self.operands[1:]]

    def result(self, value, kind=None):
        return self.write(self.operands[0], value, kind)

    def flag_among(self, options):
        return next((flag for flag in self.flags if flag in options), None)

    def arithmetic(self):
        if self.type[0] != "f":
            pattern = "!{0}" if self.name == "not" and "pred" in self.flags else _INTEGER[self.name]
            return self.result(pattern.replace("BITS", self.type[1:]).format(*self.inputs()))
        pattern = _FLOAT[self.name].replace("#", "f" * (self.type == "f32"))
        if mode := self.flag_among(_DIRECTED):
            late = (f"LATE({self.type}, {value})" for value in self.inputs())
            return self.result(f"ROUNDED({mode}, {self.type}, {pattern.format(*late)})")
        return self.result(pattern.format(*self.inputs()))

    def _mul(self):
        if self.type[0] == "f":
            return self.arithmetic()
        bits, (a, b) = bits_of(self.type), self.inputs()[:2]
        wide = f"{self.type[0]}{2 * bits}"
        large = {"s128": "__int128", "u128": "unsigned __int128"}.get(wide, wide)
        product = f"(({large}){a} * {b} >> {bits * ('hi' in self.flags)})"
        kind = wide if "wide" in self.flags else self.type
        added = (self.read(operand, kind) for operand in self.operands[3:])
        return self.result(" + ".join([product, *added]), kind)

    _mad = _mul

    def _shl(self):
        value, n = self.read(self.operands[1]), self.read(self.operands[2], "u32")
        beyond = f"-({value} < 0)" if self.name == "shr" else 0
        sign = ">>" if self.name == "shr" else "<<"
        return self.result(f"{n} < {bits_of(self.type)} ? {value} {sign} {n} : {beyond}")

    _shr = _shl

    def _shf(self):
        low, high, n = self.inputs()
        n = f"({n} & 31)" if "wrap" in self.flags else f"({n} < 32 ? {n} : 32)"
        shift = f"<< {n} >> 32" if "l" in self.flags else f">> {n}"
        return self.result(f"((u64){high} << 32 | {low}) {shift}")

    def _bfe(self):
        value, first, n = self.inputs()
        spare = f"({bits_of(self.type)} - {n})"
        return self.result(f"({self.type})({value} << ({spare} - {first})) >> {spare}")

    def _bfi(self):
        field, value, first, n = self.inputs()
        mask = f"(((1ull << {n}) - 1) << {first})"
        return self.result(f"({value} & ~{mask}) | ({field} << {first} & {mask})")

    def _bfind(self):
        (value,) = self.inputs()
        top = f"(63 - @clzll({value}))"
        found = f"{bits_of(self.type) - 1} - {top}" if "shiftamt" in self.flags else top
        return self.result(f"{value} ? {found} : -1", "u32")

    def _setp(self):
        a, b = (self.read(operand) for operand in self.operands[1:3])
        test, unordered = self.flags[0], f"({a} != {a} || {b} != {b})"
        if test in ("nan", "num"):
            truth = "!" * (test == "num") + unordered
        elif self.type[0] == "f" and (len(test) == 3 or test == "ne"):
            joint = "||" if len(test) == 3 else "&& !"
            truth = f"({a} {_COMPARISONS[test[:2]]} {b} {joint} {unordered})"
        else:
            truth = f"({a} {_COMPARISONS[test]} {b})"
        if logic := self.flag_among(_LOGIC):
            truth += f" {_LOGIC[logic]} {self.read(self.operands[3], 'u8')}"
        return self.result(truth, "u8")

    def _selp(self):
        a, b = (self.read(operand) for operand in self.operands[1:3])
        return self.result(f"{self.read(self.operands[3], 'u8')} ? {a} : {b}")

    def _mov(self):
        target, source = self.operands
        if target[0] != "{" and source[0] != "{":
            return self.result(self.read(source))
        members = _members(target if target[0] == "{" else source)
        bits = bits_of(self.type) // len(members)
        if target[0] == "{":
            parts = (f"{self.read(source)} >> {i * bits}" for i in range(len(members)))
            return "".join(
                self.write(*pair, f"u{bits}") for pair in zip(members, parts, strict=True)
            )
        parts = (f"(u64){self.read(m, f'u{bits}')} << {i * bits}" for i, m in enumerate(members))
        return self.result(" | ".join(parts))

    def _cvt(self):
        wanted, given = self.types
        value = self.read(self.operands[1], given)
        if whole := self.flag_among(_TO_WHOLE):
            value = f"@{_TO_WHOLE[whole]}({value})"
        if given[0] == "f" and wanted[0] != "f":
            top = bits_of(wanted) - (wanted[0] == "s")
            high = f"({wanted}){2**top - 1}ull"
            low = f"~{high}" if wanted[0] == "s" else "0"
            clamped = f"x != x ? 0 : x >= 0x1p{top} ? {high} : x <= {low} ? {low} : ({wanted})x"
            return f"f64 x = {value}; {self.result(clamped, wanted)}"
        if mode := self.flag_among(_DIRECTED):
            value = f"ROUNDED({mode}, {wanted}, LATE({given}, {value}))"
        return self.result(value, wanted)

    def _cvta(self):
        (value,) = self.inputs()
        if "shared" in self.flags:
            value += f" {'-' if 'to' in self.flags else '+'} (u64)sim_shared"
        return self.result(value)

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        return f"({self.read(base.strip(), 'u64')} + {offset or 0})"

    def pointer(self, address, size):
        if "shared" in self.flags:
            writes = self.name != "ld" and "load" not in self.flags
            address = f"shared({address}, {size}, {int(writes)})"
        elif "nc" in self.flags:
            address = f"sim_count_load({address}, {size}), GLOBAL({address}, {size})"
        elif "global" in self.flags:
            address = f"GLOBAL({address}, {size})"
        return f"({self.type}*)({address})"

    def _ld(self):
        loads = self.name == "ld"
        values, place = self.operands[:2] if loads else self.operands[1::-1]
        members = _members(values)
        pointer = self.pointer(self.address(place), len(members) * bits_of(self.type) // 8)
        moves = (
            self.write(member, f"p[{i}]") if loads else f"p[{i}] = {self.read(member)};"
            for i, member in enumerate(members)
        )
        return f"{self.type}* p = {pointer}; {' '.join(moves)}"

    _st = _ld

    def _cp(self):
        if "wait_all" in self.flags:
            return "sim_finish_copies();"
        to, source, size = *map(self.address, self.operands[:2]), self.operands[2]
        return f"shared({to}, {size}, 1); sim_start_copy({to}, GLOBAL({source}, {size}), {size});"

    def _atom(self):
        target, place, *given = self.operands if self.name == "atom" else ["_", *self.operands]
        given = [self.read(operand) for operand in given]
        patterns = _INTEGER | {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}"}
        new = patterns[self.flag_among(patterns)].format("old", *given)
        pointer = self.pointer(self.address(place), bits_of(self.type) // 8)
        return f"{self.type} *p = {pointer}, old = *p; *p = {new}; {self.write(target, 'old')}"

    _red = _atom

    def _bra(self):
        return f"goto {self.operands[0]};"

    def _ret(self):
        return "return;"

    _exit = _ret

    def _trap(self):
        return 'sim_fault("a trap");'

    def _membar(self):
        return ""

    _fence = _membar

    def _call(self):
        name = next(operand for operand in self.operands if operand[0] != "(")
        listed = re.findall(r"[\w$]+", " ".join(o for o in self.operands if o[0] == "("))
        return f"{name}({', '.join(['t', *listed])});"

    def _bar(self):
        if "warp" in self.flags:
            return f"Lane l; sim_exchange(MEET, {self.read(self.operands[0], 'u32')}, &l);"
        if "red" not in self.flags:
            return "sim_barrier(0);"
        vote = self.read(self.operands[-1], "u8")
        forms = {"or": "sim_barrier({}) > 0", "and": "!sim_barrier(!{})", "popc": "sim_barrier({})"}
        return self.result(forms[self.flag_among(forms)].format(vote))

    _barrier = _bar

    def _vote(self):
        vote, mask = self.read(self.operands[1], "u8"), self.read(self.operands[2], "u32")
        forms = {"ballot": "l.value", "any": "l.value != 0", "all": "!l.value"}
        asked = f"Lane l; l.value = {'!' * ('all' in self.flags)}{vote};"
        return f"{asked} sim_exchange(BALLOT, {mask}, &l); {self.result(forms[self.flags[1]])}"

    def _shfl(self):
        value, b, c, mask = self.inputs()
        target, _, valid = self.operands[0].partition("|")
        source = {"up": "own - b", "down": "own + b", "bfly": "own ^ b"}
        source = source.get(self.flags[1], "(own & segment) | (b & ~segment)")
        return (
            f"int own = t->laneid, b = {b} & 31, segment = {c} >> 8 & 31, from = {source};"
            f"int valid = from {'>=' if 'up' in self.flags else '<='} "
            f"((own & segment) | ({c} & 31 & ~segment));"
            f"Lane l; l.value = {value}; l.from = valid ? from : own;"
            f"sim_exchange(SHUFFLE, {mask}, &l);"
            f"{self.write(target, 'l.value')} {self.write(valid or '_', 'valid', 'u8')}"
        )

    def _wmma(self):
        """The 16 x 16 x 16 shape. A register holds one value as float32, whatever its type."""
        if self.flags[0] == "mma":
            result, *given = map(_members, self.operands)
            filled = (
                f"l.{part}[{slot}] = {self.read(member, 'u32')};"
                for part, members in zip("abc", given, strict=True)
                for slot, member in enumerate(members)
            )
            taken = (self.write(member, f"l.c[{i}]", "u32") for i, member in enumerate(result))
            return f"Lane l; {''.join(filled)} sim_exchange(MULTIPLY, -1, &l); {''.join(taken)}"
        loads, size = self.flags[0] == "load", bits_of(self.type) // 8
        values, place = self.operands[:2] if loads else self.operands[1::-1]
        major, minor = ("/ 16", "% 16") if "row" in self.flags else ("% 16", "/ 16")
        code = (
            f"u64 start = {self.address(place)}, stride = {self.read(self.operands[2], 'u32')};"
            f'if (start % 32 || stride * {size} % 16) sim_fault("a misaligned matrix");'
        )
        code += f"sim_counts.loaded += {8 * size};" * ("global" in self.flags)
        for slot, member in enumerate(_members(values)):
            cell = f"sim_cell(t->laneid, {slot})"
            at = self.pointer(f"start + ({cell} {major} * stride + {cell} {minor}) * {size}", size)
            code += (
                self.write(member, f"*{at}", "f32") if loads else f"*{at} = {self.read(member)};"
            )
        return code
