from lexer import tokens


def evaluate(text: str) -> float:
    return expression([*tokens(text), "end"])


def expression(rest: list[str]) -> float:
    value = term(rest)
    if rest[0] in ("+", "-"):
        value = value + expression(rest) if rest.pop(0) == "+" else value - expression(rest)
    return value


def term(rest: list[str]) -> float:
    value = factor(rest)
    if rest[0] in ("*", "/"):
        value = value * term(rest) if rest.pop(0) == "*" else value / term(rest)
    return value


def factor(rest: list[str]) -> float:
    token = rest.pop(0)
    if token == "-":
        return -factor(rest)
    if token == "(":
        value = expression(rest)
        rest.pop(0)
        return value
    return float(token)
