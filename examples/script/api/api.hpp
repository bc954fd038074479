#pragma once

// The objects behind a script's handles, and what the files that define their methods share.

#include "examples/script/awaitable.hpp"
#include "examples/script/backlog.hpp"
#include "examples/script/binding/argument.hpp"
#include "troupe/troupe.hpp"

#include <utility>
#include <variant>

namespace script {

struct device {
  static constexpr const char* kind = "device";
  troupe::device handle;
};

struct stream {
  static constexpr const char* kind = "stream";
  troupe::stream handle;
  backlog::resource id;
};

struct mark {
  static constexpr const char* kind = "mark";
  troupe::mark handle;
  backlog::resource id;
};

struct buffer {
  static constexpr const char* kind = "buffer";

  [[nodiscard]] troupe::buffer& handle() {
    return std::visit([](troupe::buffer& either) -> troupe::buffer& { return either; }, memory);
  }

  std::variant<troupe::buffer, troupe::sparse_buffer> memory;
  backlog::resource id;
};

/// Its handle keeps the buffer's alive.
struct range {
  static constexpr const char* kind = "range";
  troupe::range bytes;
};

struct budget {
  static constexpr const char* kind = "budget";
  troupe::budget handle;
};

struct region {
  static constexpr const char* kind = "region";
  troupe::region handle;
  std::vector<backlog::resource> ids; ///< Its own, and then those of its buffers.
};

struct residency {
  static constexpr const char* kind = "residency";
  troupe::residency handle;
};

/// Sets the global `troupe`, and defines every kind of handle.
void open_troupe(lua_State* lua);

void define_budget(lua_State* lua);
void define_buffer(lua_State* lua);
void define_device(lua_State* lua);
void define_future(lua_State* lua);
void define_region(lua_State* lua);
void define_stream(lua_State* lua);

int push_budget(lua_State* lua, troupe::budget made);

/// Pushes a new buffer. One from a stream may have to wait for that stream's work on its memory.
int push_buffer(lua_State* lua, troupe::buffer allocated,
                std::optional<backlog::resource> from = {});

// Methods that lie with the kind that they are about.
int device_make_region(lua_State* lua);
int device_evictions(lua_State* lua);
int stream_allocate_sparse(lua_State* lua);
int buffer_commit(lua_State* lua);
int buffer_decommit(lua_State* lua);
int buffer_committed_bytes(lua_State* lua);
int buffer_page_bytes(lua_State* lua);

/// Calls `allocate`, and once more after a collection if memory is short.
troupe::buffer allocate_despite_garbage(lua_State* lua,
                                        const std::function<troupe::buffer()>& allocate);

/// A buffer, or a range of one, that a command accesses.
struct operand {
  operand(lua_State* lua, int index, const std::string& name);

  std::shared_ptr<buffer> whole;
  troupe::range bytes;
};

/// Reads `timeout` and `priority`.
troupe::wait_options read_wait_options(const argument& options);

/// Reads an argument that may have no other options than those, and that is the call's last.
troupe::wait_options read_terms(lua_State* lua, int index);

void push_paging_stats(lua_State* lua, const troupe::paging_stats& stats);

/// Pushes a table of counts.
void push_counts(lua_State* lua, std::initializer_list<std::pair<const char*, std::size_t>> counts);

} // namespace script
