#pragma once

#define TROUPE_API __attribute__((visibility("default")))

namespace troupe {

class access;
class allocator;
class buffer;
class device;
class error;
class mark;
class runtime;
class stream;
class task;

namespace detail {

struct block;
struct device_state;
struct handles;
struct outcome;
struct runtime_state;
struct stream_state;
struct task_state;

} // namespace detail
} // namespace troupe
