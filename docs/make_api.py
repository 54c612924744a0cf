"""Write docs/api.md from the docstrings, which griffe reads: `make api-docs`."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import griffe

PAGE = Path(__file__).with_name("api.md")
_INTERNAL = re.compile(r"gpuimb\.(_(?!core\.types)|backend|containers)")
MODULES = [
    "gpuimb",
    *(
        f"gpuimb.{name}"
        for name in (
            *("over_sampling", "under_sampling", "combine", "multilabel", "regression", "compose"),
            *(
                "plan",
                "batching",
                "pipeline",
                "ensemble",
                "model_selection",
                "metrics",
                "metrics.pairwise",
            ),
            *("plot", "neighbors", "cluster", "datasets", "extend", "base", "over_sampling.base"),
            *("under_sampling.base", "utils", "exceptions"),
        )
    ),
]


def public_objects(module_name):
    module = import_module(module_name)
    return [(name, getattr(module, name)) for name in module.__all__]


def public_members(kind):
    """The methods and properties that gpuimb offers on a class, as (name, member, owner)."""
    owners = [base for base in kind.__mro__ if base.__module__.startswith("gpuimb")]
    found = {name: base for base in reversed(owners) for name in vars(base) if name[0] != "_"}
    members = [(name, getattr(kind, name), base) for name, base in found.items()]
    return [
        (name, member, owner)
        for name, member, owner in members
        if (callable(member) or inspect.isdatadescriptor(member) or hasattr(member, "attrname"))
        and not re.fullmatch(r"set_\w+_request", name)
        and name not in getattr(kind, "_fields", ())
        and not owner.__module__.startswith("gpuimb._core")
        and (name != "choose" or owner.__name__ == "BaseSampler")
    ]


def _is_borrowed(member):
    """A wrapper of scikit-learn's method, whose text and signature follow its version."""
    return getattr(member, "__module__", "").startswith("sklearn")


def parameters(member):
    """None for a property, a borrowed method, or a class that users never construct."""
    if not callable(member) or _is_borrowed(member):
        return None
    if isinstance(member, type) and (
        issubclass(member, Exception | tuple) or getattr(member, "_is_protocol", False)
    ):
        return None
    listed = inspect.signature(member).parameters.values()
    if isinstance(member, type) and any(_INTERNAL.search(str(p.annotation)) for p in listed):
        return None
    return [p.replace(annotation=p.empty) for p in listed if p.name != "self"]


def _heading(name, member):
    listed = parameters(member)
    return name if listed is None else f"{name}{inspect.Signature(listed)}"


def sections(item):
    """A docstring's parts. The closing example is left without a heading in the source."""
    text = re.sub(
        r"^>>>", "Examples\n--------\n>>>", inspect.getdoc(item) or "", count=1, flags=re.M
    )
    return griffe.Docstring(text).parse("numpy", warnings=False)


def _markdown(section):
    if section.kind is griffe.DocstringSectionKind.text:
        return section.value
    if section.kind is griffe.DocstringSectionKind.examples:
        return "```pycon\n" + "\n\n".join(text for _, text in section.value) + "\n```"
    entries = (
        f"- `{entry.name}` ({entry.annotation}): {' '.join(entry.description.split())}"
        for entry in section.value
    )
    return f"{section.kind.value.capitalize()}:\n\n" + "\n".join(entries)


def summary_of(member):
    if _is_borrowed(member):
        return "As in scikit-learn, with the samplers skipped."
    return " ".join((inspect.getdoc(member) or "").partition("\n\n")[0].split())


def _describe(name, item, shown):
    if not callable(item):  # a constant, whose docstring is only its type's
        return [f"### {name}", f"```text\n{name} = {item!r}\n```"]
    blocks = [
        f"### {name}",
        f"```text\n{_heading(name, item)}\n```",
        *map(_markdown, sections(item)),
    ]
    lines = [
        f"- `{_heading(member_name, member)}`: {summary_of(member)}"
        for member_name, member, owner in (public_members(item) if isinstance(item, type) else [])
        if owner is item or owner not in shown
    ]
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
