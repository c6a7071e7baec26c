from stock import Stock


class Orders:
    def __init__(self, stock: Stock) -> None:
        self.stock = stock
        self.book: dict[int, list[tuple[str, int]]] = {}

    def place(self, lines: list[tuple[str, int]]) -> int:
        number = len(self.book) + 1
        self.book[number] = lines
        for item, quantity in lines:
            self.stock.take(item, quantity)
        return number

    def cancel(self, number: int) -> None:
        for item, quantity in self.book[number]:
            self.stock.give(item, quantity)
