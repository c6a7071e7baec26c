from __future__ import annotations

import time
from collections.abc import Callable


def retry(
    action: Callable[[], object],
    attempts: int = 3,
    delay: float = 1,
    sleep: Callable[[float], object] = time.sleep,
) -> object:
    for _ in range(attempts):
        try:
            return action()
        except Exception:
            sleep(delay)
    return None
