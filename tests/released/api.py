"""Today's public names and signatures."""

from docs import make_api as reference
from gpuimb.extend import Data


def _described(member):
    return [[p.name, p.kind.name, repr(p.default)] for p in reference.parameters(member) or []]


def current_api():
    """From each public name to its parameters, as [name, kind, default]."""
    api = {}
    for module in reference.MODULES:
        for name, item in reference.public_objects(module):
            api[f"{module}.{name}"] = _described(item)
            members = reference.public_members(item) if isinstance(item, type) else []
            for inner, member, owner in members:
                if owner is item or owner is not Data:  # the reference lists those under Data alone
                    api[f"{module}.{name}.{inner}"] = _described(member)
    return api
