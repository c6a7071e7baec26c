from pathlib import Path

from store import Item, load, save


def run(path: Path, args: list[str]) -> list[str]:
    """Carry out a command and return the lines to print."""
    command, *rest = args
    items = load(path)
    if command == "add":
        save(path, [*items, Item(" ".join(rest))])
        return [f"added {len(items) + 1}"]
    if command == "list":
        return [f"{n} {item.title}" for n, item in enumerate(items, 1)]
    raise ValueError(f"unknown command: {command}")
