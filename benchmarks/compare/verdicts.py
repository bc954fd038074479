"""troupe's targets, and the table that says whether a run met them."""

Figures = dict[str, dict[str, float]]

# How many times better than the best peer troupe is meant to be.
LEADS = {
    "pair_ns": 3,
    "two_streams_pairs_per_s": 10,
    "two_streams_p99_ns": 20,
    "shared_stream_pairs_per_s": 1,
    "cross_stream_ns": 1.5,
    "replay_ns": 1.5,
    "submit_ns": 1 / 1.5,
}

# The most that troupe's own figure is meant to be.
CEILINGS = {"smallest_device": 1.02, "second_pass_calls": 0}


def verdict(case: str, row: dict[str, float]) -> str:
    kind, ours = case.split(":")[0], row["troupe"]
    peers = [figure for name, figure in row.items() if name != "troupe"]
    if kind in LEADS and peers:
        lead = ours / max(peers) if kind.endswith("_per_s") else min(peers) / ours
        met, text = lead >= LEADS[kind], f"{lead:.2f} times the best, for {LEADS[kind]:.2g}"
    elif kind in CEILINGS:
        met, text = ours <= CEILINGS[kind], f"at most {CEILINGS[kind]}"
    elif kind == "reserved" and "pytorch_expandable" in row:
        met, text = ours <= row["pytorch_expandable"], "at most pytorch_expandable"
    else:
        return ""
    return f"{'met' if met else 'MISSED'}: {text}"


def shown(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 or figure.is_integer() else f"{figure:.4g}"


def table(figures: Figures, contenders: list[str]) -> str:
    rows = [["case", *contenders, "target"]]
    for case, row in figures.items():
        rows.append([case, *(shown(row.get(name)) for name in contenders), verdict(case, row)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *middle, last in rows:
        cells = (cell.rjust(width) for cell, width in zip(middle, widths[1:], strict=False))
        lines.append("  ".join([first.ljust(widths[0]), *cells, last]).rstrip())
    return "\n".join(lines)
