"""`sliding_windows` in ONNX, over rows in the order given."""

from jaxids.export.graph import Graph


def windowed(graph: Graph, rows: str, length: int, streams: str | None) -> str:
    """`[rows, features]` to `[rows, length, features]`. Equal `streams` `[rows, 1]` go together."""
    node = graph.node
    if length == 1:
        return node("Unsqueeze", rows, [1])
    count = node("Shape", rows, end=1)
    positions = node("Range", 0, node("Squeeze", count), 1)
    previous = node("Max", node("Sub", positions, 1), 0)
    if streams is not None:
        _, _, stream = graph.nodes(3, "Unique", streams)
        # TopK is ONNX's stable sort, and sorting an order inverts it.
        sorted_stream, order = graph.nodes(2, "TopK", stream, count, largest=0)
        _, ranks = graph.nodes(2, "TopK", order, count, largest=0)
        continues = node("Equal", sorted_stream, node("Gather", sorted_stream, previous))
        previous = node("Where", continues, node("Gather", order, previous), order)
        previous = node("Gather", previous, ranks)
    steps = [node("Unsqueeze", positions, [1])]
    while len(steps) < length:
        steps.insert(0, node("Gather", previous, steps[0]))
    return node("Gather", rows, graph.join(steps, axis=1))
