"""The shim between samplers and hardware. Internal, with no stable API."""
