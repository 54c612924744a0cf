"""Write docs/api.md from the docstrings: `make api-docs`."""

import inspect
import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = [
    "gpuimb",
    *(
        f"gpuimb.{name}"
        for name in (
            *("over_sampling", "under_sampling", "combine", "compose", "plan", "pipeline"),
            *("ensemble", "model_selection", "metrics", "metrics.pairwise", "plot", "neighbors"),
            *("cluster", "datasets", "base", "over_sampling.base", "under_sampling.base"),
            *("utils", "exceptions"),
        )
    ),
]


def public_objects(module_name):
    module = import_module(module_name)
    return [(name, getattr(module, name)) for name in module.__all__]


def public_members(kind):
    """The methods and properties that gpuimb defines for a class, as (name, member, owner)."""
    owners = [base for base in kind.__mro__ if base.__module__.startswith("gpuimb")]
    found = {name: base for base in reversed(owners) for name in vars(base) if name[0] != "_"}
    members = [(name, getattr(kind, name), base) for name, base in found.items()]
    return [
        (name, member, owner)
        for name, member, owner in members
        if hasattr(member, "__get__") and not re.fullmatch(r"set_\w+_request", name)
    ]


def _is_borrowed(member):
    """A wrapper of scikit-learn's method, whose text and signature follow its version."""
    return getattr(member, "__module__", "").startswith("sklearn")


def parameters(member):
    """None for a property, a borrowed method, or a class that users never construct."""
    is_error = isinstance(member, type) and issubclass(member, Exception)
    if not callable(member) or is_error or _is_borrowed(member):
        return None
    listed = inspect.signature(member).parameters.values()
    hidden = any("gpuimb._" in str(parameter.annotation) for parameter in listed)
    return None if hidden else [p.replace(annotation=p.empty) for p in listed if p.name != "self"]


def _heading(name, member):
    listed = parameters(member)
    return name if listed is None else f"{name}{inspect.Signature(listed)}"


def _entries(section):
    lines = []
    for entry in re.split(r"\n(?=\S)", section):
        head, _, text = entry.partition("\n")
        names, _, kinds = head.partition(" : ")
        names = ", ".join(f"`{name}`" for name in names.split(", "))
        text = " ".join(text.split())
        lines.append(f"- {names}{f' ({kinds})' if kinds else ''}{f': {text}' if text else ''}")
    return "\n".join(lines)


def _markdown(docstring):
    blocks = []
    for block in (docstring or "").split("\n\n"):
        if section := re.fullmatch(r"(\w+)\n-+\n(.*)", block, re.DOTALL):
            block = f"{section[1]}:\n\n{_entries(section[2])}"
        elif block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        blocks.append(block)
    return blocks


def _describe(name, item, shown):
    blocks = [f"### {name}", f"```text\n{_heading(name, item)}\n```"]
    blocks += _markdown(inspect.cleandoc(item.__doc__ or ""))
    lines = []
    for member_name, member, owner in public_members(item) if isinstance(item, type) else []:
        if owner is item or owner not in shown:
            text = "As in scikit-learn." if _is_borrowed(member) else inspect.getdoc(member) or ""
            summary = " ".join(text.partition("\n\n")[0].split())
            lines.append(f"- `{_heading(member_name, member)}`{f': {summary}' if summary else ''}")
    return blocks + (["Methods and properties:", "\n".join(lines)] if lines else [])


def page():
    shown = {item for module in MODULES for _, item in public_objects(module)}
    links = ", ".join(f"[`{module}`](#{module.replace('.', '')})" for module in MODULES)
    blocks = [
        "# API reference",
        "Built from the docstrings by `make api-docs`. Anything not listed here is private. Every "
        "sampler also has the methods and attributes of [BaseSampler](#basesampler).",
        links,
    ]
    described = set()
    for module in MODULES:
        blocks.append(f"## {module}")
        for name, item in public_objects(module):
            if item not in described:
                described.add(item)
                blocks += _describe(name, item, shown)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
