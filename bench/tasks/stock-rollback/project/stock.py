class OutOfStock(Exception):
    pass


class Stock:
    def __init__(self, counts: dict[str, int]) -> None:
        self.counts = dict(counts)

    def take(self, item: str, quantity: int) -> None:
        self.counts[item] -= quantity
        if self.counts[item] < 0:
            raise OutOfStock(item)

    def give(self, item: str, quantity: int) -> None:
        self.counts[item] += quantity
