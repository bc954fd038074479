#pragma once

/// @file
/// Copies of any size, as a series of requests from `self`, an event-based actor that owns the
/// buffer. One piece is under way at a time, and has `timeout`, a duration or `caf::infinite`, to
/// be answered. `done` runs in `self`.

#include "troupe/caf/interface.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

namespace troupe {
namespace detail {

template <class Done>
struct piecewise_copy {
  device_actor device;
  std::chrono::nanoseconds timeout;
  buffer_id buffer;
  std::uint64_t size;
  std::string bytes;
  std::function<void(Done)> done;
};

template <class Self>
void upload_from(std::uint64_t offset, Self* self,
                 const std::shared_ptr<piecewise_copy<caf::error>>& copy) {
  compat::request(self, copy->device, copy->timeout,
                  msg::upload{copy->buffer, offset, copy->bytes.substr(offset, max_piece_bytes)})
      .then(
          [self, copy, next = offset + max_piece_bytes] {
            next < copy->size ? upload_from(next, self, copy) : copy->done({});
          },
          [copy](caf::error& failure) { copy->done(std::move(failure)); });
}

template <class Self>
void download_from(std::uint64_t offset, Self* self,
                   const std::shared_ptr<piecewise_copy<caf::expected<std::string>>>& copy) {
  const std::uint64_t size = std::min<std::uint64_t>(copy->size - offset, max_piece_bytes);
  compat::request(self, copy->device, copy->timeout, msg::download{copy->buffer, offset, size})
      .then(
          [self, copy, next = offset + size](const std::string& piece) {
            copy->bytes += piece;
            next < copy->size ? download_from(next, self, copy)
                              : copy->done(std::move(copy->bytes));
          },
          [copy](caf::error& failure) { copy->done(std::move(failure)); });
}

} // namespace detail

/// Copies `bytes` to the start of a buffer. After an error, the pieces before it have been written.
template <class Self, class Timeout>
void upload_in_pieces(Self* self, device_actor device, Timeout timeout, buffer_id to,
                      std::string bytes, std::function<void(caf::error)> done) {
  using copy = detail::piecewise_copy<caf::error>;
  const std::uint64_t size = bytes.size();
  detail::upload_from(0, self,
                      std::make_shared<copy>(copy{std::move(device), compat::as_timeout(timeout),
                                                  to, size, std::move(bytes), std::move(done)}));
}

/// Copies the first `size` bytes of a buffer.
template <class Self, class Timeout>
void download_in_pieces(Self* self, device_actor device, Timeout timeout, buffer_id from,
                        std::uint64_t size, std::function<void(caf::expected<std::string>)> done) {
  using copy = detail::piecewise_copy<caf::expected<std::string>>;
  detail::download_from(
      0, self,
      std::make_shared<copy>(
          copy{std::move(device), compat::as_timeout(timeout), from, size, {}, std::move(done)}));
}

} // namespace troupe
