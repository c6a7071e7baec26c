import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Item:
    title: str


def load(path: Path) -> list[Item]:
    return [Item(**raw) for raw in json.loads(path.read_text())] if path.exists() else []


def save(path: Path, items: list[Item]) -> None:
    path.write_text(json.dumps([asdict(item) for item in items]))
