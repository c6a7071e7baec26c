from typing import Any

from merging import merge

DEFAULTS = {"db": {"port": 5432, "pool": {"min": 1, "max": 4}}, "plugins": ["log"]}


def load(user: dict[str, Any]) -> dict[str, Any]:
    return merge(DEFAULTS, user)
