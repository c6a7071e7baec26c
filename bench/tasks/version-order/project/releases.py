from __future__ import annotations


def latest(tags: list[str]) -> str | None:
    return max(tags, default=None)
