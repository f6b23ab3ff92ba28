"""Names of collective groups, made safe to serve."""

import re

_ADDRESS = re.compile(r"[0-9A-Fa-f:.]{2,45}%[^_\s]*_?|\d{1,3}(?:\.\d{1,3}){3}")


def without_addresses(name: str) -> str:
    """HCCL names a group `<IP address>%<interface>_<port>_<rank>_<time>`. The rest still tells groups apart."""
    return _ADDRESS.sub("", name)
