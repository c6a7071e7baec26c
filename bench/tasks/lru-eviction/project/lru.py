class Cache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.items: dict[str, object] = {}

    def get(self, key: str, default: object = None) -> object:
        return self.items.get(key) or default

    def put(self, key: str, value: object) -> None:
        if len(self.items) >= self.capacity:
            del self.items[next(iter(self.items))]
        self.items[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self.items

    def __len__(self) -> int:
        return len(self.items)
