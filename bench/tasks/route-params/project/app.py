from router import Router


class App:
    def __init__(self) -> None:
        self.router = Router()

    def handle(self, url: str) -> tuple[int, str]:
        handler = self.router.find(url.partition("?")[0])
        return (200, handler()) if handler else (404, "not found")
