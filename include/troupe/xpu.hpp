#pragma once

/// @file
/// Opt-in: needs the headers of Kunlun's runtime and of XDNN. A program that calls `context` links
/// its own XDNN, whose layout differs from one version to the next.

#include "troupe/error.hpp"
#include "troupe/task.hpp"

#include <xpu/runtime.h>
#include <xpu/xdnn.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace troupe::xpu {

/// The stream to launch the task's kernels on. It is valid only on the task's thread, until the
/// task returns. Throws `not_supported` on other devices.
inline XPUStream stream(task& t) {
  if (t.place().kind != device_kind::xpu)
    throw error{errc::not_supported,
                "an XPU stream is needed, but this task runs on " + to_string(t.place())};
  return t.native_stream();
}

} // namespace troupe::xpu

namespace troupe::detail {

/// A stream's XDNN context. It owns neither the stream nor the L3.
class xdnn_context {
public:
  xdnn_context() : context_(baidu::xpu::api::create_context()) {
    if (!context_)
      throw error{errc::driver_failed, "XDNN's create_context made no context"};
  }

  [[nodiscard]] baidu::xpu::api::Context* get() const noexcept { return context_.get(); }

  /// The same range is not set twice, which would forget what a `ctx_guard` has taken from it.
  void lend(std::span<std::byte> l3) {
    if (lent_ && lent_->data() == l3.data() && lent_->size() == l3.size())
      return;
    lent_.reset();
    if (const int refused = context_->_l3_mgr.set(l3.empty() ? nullptr : l3.data(), l3.size()))
      throw error{errc::driver_failed, "XDNN refused " + std::to_string(l3.size()) +
                                           " bytes of L3, with status " + std::to_string(refused)};
    lent_ = l3;
  }

private:
  struct destroy {
    void operator()(baidu::xpu::api::Context* doomed) const noexcept {
      baidu::xpu::api::destroy_context(doomed);
    }
  };

  std::unique_ptr<baidu::xpu::api::Context, destroy> context_;
  std::optional<std::span<std::byte>> lent_;
};

} // namespace troupe::detail

template <>
struct troupe::resource_traits<troupe::detail::xdnn_context> {
  static detail::xdnn_context create(task& first_user) {
    xpu::stream(first_user); // Refuses other devices before XDNN can pick one of its own.
    return {};
  }

  static void bind(detail::xdnn_context& made, void* native_stream) {
    made.get()->set_stream(native_stream);
  }
};

namespace troupe::xpu {

/// The stream's XDNN context, made on first use and bound to the stream. Use it only in this task,
/// on its thread. Its L3 is `t.library_memory()`, which can change between tasks, so each task must
/// ask again. Leave its stream and its L3 as they are. Throws `driver_failed` if XDNN refuses, and
/// as `stream` and `task::resource` do.
inline baidu::xpu::api::Context* context(task& t) {
  auto& own = t.resource<detail::xdnn_context>();
  own.lend(t.library_memory());
  return own.get();
}

} // namespace troupe::xpu
