"""troupe's targets, and the table that says whether a run met them."""

Figures = dict[str, dict[str, float]]

# How many times better than the best peer troupe is meant to be.
LEADS = {
    "pair_ns": 4,
    "two_streams_pairs_per_s": 20,
    "two_streams_p99_ns": 20,
    "shared_stream_pairs_per_s": 1,
    "replay_ns": 2.5,
    "submit_ns": 1.2,
}

# The same, beside the better of these peers.
PYTORCH, EXPANDABLE = ("pytorch", "pytorch_expandable"), ("pytorch_expandable",)
LEADS_OVER = {
    "cross_stream_ns": (1.5, PYTORCH),
    "cross_stream_mib": (1, PYTORCH),
    "paced_pair_cpu_ns": (1, PYTORCH),
    "weights_us": (1, EXPANDABLE),
    "reserved": (1, EXPANDABLE),
    "equal_sizes_reserved": (1, EXPANDABLE),
}

# The most that troupe's own figure is meant to be.
CEILINGS = {
    "eight_streams_reserved": 1.3,
    "eight_streams_messages": 0.05,
    "idle_streams_mib": 16,
    "weights_handles": 500,
    "warm_pass_mappings": 50,
    "smallest_device": 1.03,
    "second_pass_calls": 0,
    "paced_pair_events_per_1000": 10,
    "paced_buffers_events_per_1000": 10,
    "paced_pointers_events_per_1000": 10,
    "threads": 16,
    "adopted_threads": 16,
    "run_ns": 1000,
    "cross_stream_read_ns": 2000,
    "waiters_10000_left": 0,
    "waiters_100000_left": 0,
}

# The most that it is meant to be, as a multiple of another of its own. The worst call is one
# sample, which the kernel's scheduler can decide, so it gets more room than the mean.
MULTIPLES = {
    "beside_mapping_ns": (1.2, "beside_mapping_control_ns"),
    "beside_mapping_worst_us": (3, "beside_mapping_control_worst_us"),
    "beside_remapping_ns": (1.2, "beside_remapping_control_ns"),
    "beside_remapping_worst_us": (3, "beside_remapping_control_worst_us"),
    "reservation_beside_cache_ns": (2, "reservation_control_ns"),
    "reservation_beside_waiter_ns": (2, "reservation_control_ns"),
    "temporary_cpu_ns": (1.2, "temporary_control_cpu_ns"),
    "budget_cpu_ns": (1.2, "budget_control_cpu_ns"),
    "budget_mib": (1, "budget_control_mib"),
    "task_buffers_ns": (1.5, "task_buffers_control_ns"),
    "task_buffers_mib": (1, "task_buffers_control_mib"),
    "waiters_100000_cpu_ns": (2, "waiters_10000_cpu_ns"),
    "holes_16000_cpu_ns": (2, "holes_1600_cpu_ns"),
}


def judge(name: str, figures: Figures) -> tuple[bool, str] | None:
    """Whether troupe met the row's target, and what that is. None if it has none in this run."""
    kind, row = name.split(":")[0], figures[name]
    if "troupe" not in row:
        return None
    ours = row["troupe"]
    if kind.endswith("_does_not_fit"):
        return False, "it should fit"
    if kind in CEILINGS:
        return round(ours, 3) <= CEILINGS[kind], f"at most {CEILINGS[kind]}"
    if kind in MULTIPLES:
        most, other = MULTIPLES[kind]
        base = figures.get(other, {}).get("troupe")
        if not base:
            return None
        return ours <= most * base, f"{ours / base:.2f} times {other}, for at most {most}"

    if kind in LEADS:
        least, peers, whom = LEADS[kind], tuple(set(row) - {"troupe"}), "the best"
    elif kind in LEADS_OVER:
        least, peers = LEADS_OVER[kind]
        whom = peers[0]
    else:
        return None
    theirs = [row[peer] for peer in peers if peer in row]
    if not theirs:
        return None
    lead = ours / max(theirs) if kind.endswith("_per_s") else min(theirs) / ours
    return lead >= least, f"a lead of {lead:.3f} over {whom}, for {least}"


def verdict(name: str, figures: Figures) -> str:
    judged = judge(name, figures)
    return f"{'met' if judged[0] else 'MISSED'}: {judged[1]}" if judged else ""


def shown(figure: float | None) -> str:
    if figure is None:
        return ""
    if figure >= 100 or figure.is_integer():
        return f"{figure:,.0f}"
    return f"{figure:.3f}" if figure < 10 else f"{figure:.1f}"


def table(figures: Figures, contenders: list[str]) -> str:
    rows = [["figure", *contenders, "target"]]
    for name, row in figures.items():
        rows.append([name, *(shown(row.get(each)) for each in contenders), verdict(name, figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *middle, last in rows:
        cells = (cell.rjust(width) for cell, width in zip(middle, widths[1:], strict=False))
        lines.append("  ".join([first.ljust(widths[0]), *cells, last]).rstrip())
    return "\n".join(lines)
