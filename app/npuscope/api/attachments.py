"""The header that names a download."""

import re
from urllib.parse import quote


def attachment(name: str) -> dict[str, str]:
    """Users' text cannot leave the header, nor lead a browser to another folder."""
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", name)
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    return {"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"}
