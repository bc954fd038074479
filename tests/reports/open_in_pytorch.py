"""Gives a snapshot to each of PyTorch's own functions for viewing one."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from torch.cuda import _memory_viz as viz

with tempfile.TemporaryDirectory() as folder:
    settings = {"TROUPE_DEVICE": "cpu", "TROUPE_LIMIT": "16MiB", "TROUPE_RECORDING": "."}
    subprocess.run([sys.argv[1], "pipeline"], cwd=folder, env=os.environ | settings, check=True)
    held = pickle.loads(Path(folder, "held.pickle").read_bytes())
    last = pickle.loads(Path(folder, "run-1/cpu.pickle").read_bytes())
    subprocess.run([sys.argv[1], "paging"], cwd=folder, env=os.environ | settings, check=True)
    paged = pickle.loads(Path(folder, "held.pickle").read_bytes())

assert "total_reserved: 12.0MiB" in viz.segsum(held)
assert "del a # 10.0MiB" in viz.trace(held) and "32.0MiB requested" in viz.trace(last)
assert "allocator" in viz.memory(held, format_flamegraph=str)
assert "stream_2" in viz.segments(held, format_flamegraph=str)
assert "MemoryViz.js" in viz.trace_plot(last) and "MemoryViz.js" in viz.segment_plot(last)

assert "total_allocated: 10.0MiB" in viz.segsum(paged) and "forced by the task" in viz.trace(paged)
assert "a sparse buffer" in viz.memory(paged, format_flamegraph=str)
assert "a sparse buffer" in viz.segments(paged, format_flamegraph=str)
assert viz.trace_plot(paged).count("</script>") == 1 == viz.segment_plot(paged).count("</script>")
