#pragma once

#define TROUPE_API __attribute__((visibility("default")))

/// Part of the symbols of the classes that every C++ program uses, so that one which was built
/// against other layouts fails to load. The library's own version follows the C interface.
#define TROUPE_ABI __attribute__((abi_tag("v2")))

namespace troupe {

class TROUPE_ABI access;
class allocator;
class budget;
class buffer;
class device;
class error;
class graph;
class graph_pool;
class TROUPE_ABI mark;
class memory_plan;
class region;
class TROUPE_ABI runtime;
class sparse_buffer;
class TROUPE_ABI stream;
class task;

namespace detail {

class budget_state;
struct block;
struct lifetime_count;
struct device_state;
struct graph_pool_state;
struct graph_state;
struct handle_access;
struct outcome;
struct plan_state;
struct region_handle;
class run_state;
struct runtime_state;
struct stream_state;
struct task_state;

} // namespace detail
} // namespace troupe
