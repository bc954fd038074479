#include "troupe/task.hpp"

#include "runtime/allocation.hpp"
#include "runtime/handles.hpp"

namespace troupe {

place task::place() const noexcept {
  return state_.stream.device.where;
}

void* task::native_stream() const noexcept {
  return state_.native;
}

void* task::temporary(std::size_t bytes) {
  if (bytes == 0)
    return nullptr;
  detail::block& scratch =
      *detail::allocate(*state_.stream.scratch, bytes, {.purpose = detail::block_purpose::work});
  state_.temporaries.push_back(detail::handles::make_buffer(scratch));

  // On the CPU the work ends with the body, and the block goes straight back to its heap.
  if (state_.stream.device.driver->traits().asynchronous)
    scratch.users.raise(state_.result->command);
  return scratch.memory.begin;
}

void* task::find_resource(const std::type_info& type) const noexcept {
  for (const auto& [kept_type, resource] : state_.resources)
    if (kept_type == type)
      return resource.get();
  return nullptr;
}

void task::keep_resource(const std::type_info& type, std::shared_ptr<void> resource) {
  state_.resources.emplace_back(type, std::move(resource));
}

} // namespace troupe
