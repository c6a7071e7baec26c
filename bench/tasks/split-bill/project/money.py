def split(cents: int, weights: list[int]) -> list[int]:
    """Share an amount in proportion to the weights."""
    whole = sum(weights)
    return [round(cents * weight / whole) for weight in weights]
