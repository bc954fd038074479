"""Times an allocation and its free from Python, beside `torch.empty`, on the CPU."""

import statistics
import timeit

import torch
import troupe

CALLS = 20_000
ROUNDS = 21


def main() -> None:
    print("| Allocate and free | `stream.allocate` | `torch.empty` | Ratio | Target |")
    print("| ---: | ---: | ---: | ---: | ---: |")
    with troupe.Runtime() as runtime:
        names = {"allocate": runtime.device("cpu").make_stream().allocate, "empty": torch.empty}
        for size in 256, 64 << 10, 16 << 20:
            timers = [
                timeit.Timer(f"allocate({size})", globals=names),
                timeit.Timer(f"empty({size // 4})", globals=names),  # With no dtype to parse.
            ]
            rounds = [[each.timeit(CALLS) / CALLS * 1e9 for each in timers] for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median(a / b for a, b in rounds)
            shown = f"{ratio:.2f}" if ratio <= 1 else f"**{ratio:.2f}**"
            print(
                f"| {troupe.format_bytes(size)} | {ours:.0f} ns | {theirs:.0f} ns | {shown} | 1 |"
            )


if __name__ == "__main__":
    main()
