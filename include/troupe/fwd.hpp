#pragma once

#define TROUPE_API __attribute__((visibility("default")))

namespace troupe {

class access;
class allocator;
class budget;
class buffer;
class device;
class error;
class graph;
class graph_pool;
class mark;
class memory_plan;
class runtime;
class stream;
class task;

namespace detail {

class budget_state;
struct block;
struct device_state;
struct graph_pool_state;
struct graph_state;
struct handle_access;
struct outcome;
struct plan_state;
class run_state;
struct runtime_state;
struct stream_state;
struct task_state;

} // namespace detail
} // namespace troupe
