from __future__ import annotations

from typing import Callable

Handler = Callable[..., str]


class Router:
    def __init__(self) -> None:
        self.routes: list[tuple[str, Handler]] = []

    def add(self, pattern: str, handler: Handler) -> None:
        self.routes.append((pattern, handler))

    def find(self, path: str) -> Handler | None:
        return next((handler for pattern, handler in self.routes if pattern == path), None)
