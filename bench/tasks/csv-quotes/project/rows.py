def parse(text: str) -> list[list[str]]:
    """Split comma-separated text into rows of fields."""
    return [[field.strip('"') for field in line.split(",")] for line in text.splitlines()]
