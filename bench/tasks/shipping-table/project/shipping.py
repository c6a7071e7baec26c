def cost(zone: str, grams: int, order_cents: int, express: bool = False) -> int:
    if grams <= 0:
        raise ValueError("weight must be positive")
    if zone == "home":
        if order_cents >= 5000 and not express:
            return 0
        price = 400 + 50 * ((grams + 999) // 1000)
        return price * 2 if express else price
    if zone == "near":
        if express:
            return 1800 + 240 * -(-grams // 1000)
        return 0 if order_cents > 15000 else 900 + 120 * -(-grams // 1000)
    if zone == "far":
        price = 2450 + 450 * ((grams - 1) // 1000)
        return price + price * express
    raise ValueError(f"unknown zone: {zone}")
