#!/usr/bin/env bash
# Plants each kind of fault in a copy of the library, and expects scripts/check-structure to name it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r "$root"/{actors,base,devices,examples,include,python,runtime,tools} "$copy"
"$root/scripts/check-structure" "$copy"

while read -r file line; do
  echo "$line" >"$copy/$file"
  if complaint=$("$root/scripts/check-structure" "$copy" 2>&1) || [[ $complaint != *planted* ]]; then
    echo "Not reported in $file: $line"
    exit 1
  fi
  rm "$copy/$file"
done <<'FAULTS'
runtime/planted.hpp // In no room.
runtime/api/planted.hpp std::shared_mutex guard;
runtime/api/planted.hpp std::atomic<int> count;
runtime/api/planted.hpp #include "actors/device/device_actor.hpp"
actors/device/planted.hpp #include <condition_variable>
actors/stream/planted.hpp #include "actors/device/heap_set.hpp"
actors/protocol/planted.hpp #include "runtime/core/handle_access.hpp"
devices/planted.hpp #include <actors/shared/state.hpp>
include/troupe/planted.hpp #include "../../devices/driver.hpp"
include/troupe/planted.hpp #include <caf/all.hpp>
include/troupe/planted.hpp #include <cuda_runtime_api.h>
include/troupe/cuda/planted.hpp #include <cudnn.h>
include/troupe/cuda/planted.hpp std::once_flag once; std::call_once(once, create);
devices/cuda/planted.cu __global__ void kernel() {}
tools/planted.hpp #include "runtime/core/handle_access.hpp"
examples/serve/planted.cu #include "runtime/core/handle_access.hpp"
python/torch/planted.hpp #include "runtime/core/handle_access.hpp"
python/host/planted.hpp #include "runtime/core/handle_access.hpp"
runtime/api/planted.hpp #include <c10/core/Allocator.h>
FAULTS
