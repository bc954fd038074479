#include "troupe/access.hpp"

#include "runtime/core/handle_access.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe {

access::access(const buffer& target, access_mode mode, range part, std::size_t element_bytes)
    : block_(detail::handle_access::block_of(target)), mode_(mode) {
  if (block_ == nullptr)
    throw error{errc::invalid_argument,
                "cannot access an empty buffer: it was moved from or never allocated"};

  if (block_->read_only && (mode == access_mode::write || mode == access_mode::overwrite))
    throw error{errc::invalid_argument, "cannot write to a tensor that was imported as read-only"};
  record_ = block_->owner->share_record();
  runtime_ = &block_->owner->device.runtime.life.count;
  runtimes_ended_ = runtime_->ended.get();
  drops_ = block_->drops.get();

  const std::size_t bytes = block_->requested_bytes;
  const std::size_t elements = bytes / element_bytes;
  const bool to_the_end = part.count == std::dynamic_extent;
  if (to_the_end && bytes % element_bytes != 0)
    throw error{errc::invalid_argument,
                fmt::format("a buffer of {} bytes is not a whole number of {}-byte elements", bytes,
                            element_bytes)};
  if (part.offset > elements || (!to_the_end && part.count > elements - part.offset))
    throw error{errc::invalid_argument,
                fmt::format("the range of {} elements from {} is outside a buffer of {} elements",
                            to_the_end ? "all" : std::to_string(part.count), part.offset,
                            elements)};

  data_ = block_->memory.begin + part.offset * element_bytes;
  size_bytes_ = (to_the_end ? elements - part.offset : part.count) * element_bytes;
  if (mode == access_mode::overwrite && size_bytes_ != bytes)
    mode_ = access_mode::write;
}

} // namespace troupe
