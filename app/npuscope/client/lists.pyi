from typing import Any

class Lists:
    def __getattr__(self, name: str) -> Any: ...
