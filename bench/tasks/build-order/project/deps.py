class Cycle(Exception):
    pass


def order(graph: dict[str, list[str]]) -> list[str]:
    """List every target once, after its dependencies."""
    done: list[str] = []
    seen: set[str] = set()

    def visit(target: str) -> None:
        if target in seen:
            raise Cycle(target)
        seen.add(target)
        for dependency in graph.get(target, []):
            visit(dependency)
        done.append(target)

    for target in graph:
        if target not in seen:
            visit(target)
    return done
