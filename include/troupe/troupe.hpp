#pragma once

/// @file
/// Includes every header that needs only the standard library.

/// @mainpage
/// Start at troupe::runtime, which opens a troupe::device. A device makes a troupe::stream, which
/// allocates a troupe::buffer and queues commands. The C interface is in troupe.h.
///
/// This reference is made from the comments in `include/troupe`. The manual, with a tutorial and a
/// glossary, starts at `docs/README.md`. Nothing in `detail` or `compat` is part of the API.

#include "troupe/access.hpp"
#include "troupe/allocator.hpp"
#include "troupe/budget.hpp"
#include "troupe/buffer.hpp"
#include "troupe/config.hpp"
#include "troupe/device.hpp"
#include "troupe/error.hpp"
#include "troupe/future.hpp"
#include "troupe/graph.hpp"
#include "troupe/host_resource.hpp"
#include "troupe/mark.hpp"
#include "troupe/memory_plan.hpp"
#include "troupe/memory_size.hpp"
#include "troupe/options.hpp"
#include "troupe/packing.hpp"
#include "troupe/place.hpp"
#include "troupe/region.hpp"
#include "troupe/runtime.hpp"
#include "troupe/sparse_buffer.hpp"
#include "troupe/stats.hpp"
#include "troupe/stream.hpp"
#include "troupe/task.hpp"
