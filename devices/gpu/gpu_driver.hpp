#pragma once

#include "devices/gpu/functions.hpp"

#include <memory>
#include <string>

namespace troupe::detail {

/// What the CUDA and HIP drivers do alike. `Api` has the vendor's functions, types and constants,
/// and `Facts` is its kind of `gpu_facts`.
template <class Api, class Facts>
class gpu_driver : public driver, capability::events, capability::graphs, capability::peers {
public:
  gpu_driver(const Api& api, int index) : api_(api), index_(index), facts_(api, index) {}

  [[nodiscard]] const driver_traits& traits() const noexcept override { return facts_.traits; }
  capability::events* events() noexcept override { return this; }
  capability::graphs* graphs() noexcept override { return this; }
  capability::peers* peers() noexcept override { return this; }

  // In any other mode, a capture elsewhere in the process would bar this thread from allocating
  // and from waiting, and would be spoilt by the attempt.
  status activate() override {
    auto mode = Api::relaxed;
    const status chosen = TROUPE_CALL(set_device, index_);
    return chosen ? TROUPE_CALL(exchange_mode, &mode) : chosen;
  }

  status reactivate() override { return TROUPE_CALL(set_device, index_); }

  status allocate(memory_kind kind, std::size_t bytes, void*& address) override {
    return kind == memory_kind::pinned
               ? TROUPE_CALL(allocate_pinned, &address, bytes, Api::portable)
               : TROUPE_CALL(allocate, &address, bytes);
  }

  status free(memory_kind kind, void* address) override {
    return kind == memory_kind::pinned ? TROUPE_RELEASE(free_pinned, address)
                                       : TROUPE_RELEASE(free, address);
  }

  // Non-blocking, so that the host's use of the legacy stream orders nothing here.
  status create_stream(int priority, native_stream& stream) override {
    typename Api::stream made = nullptr;
    const status result = TROUPE_CALL(create_stream, &made, Api::non_blocking, -priority);
    stream = made;
    return result;
  }

  status destroy_stream(native_stream stream) override {
    return TROUPE_RELEASE(destroy_stream, as_stream(stream));
  }

  status copy(native_stream stream, void* to, const void* from, std::size_t bytes,
              direction) override {
    return TROUPE_CALL(copy, to, from, bytes, Api::any_direction, as_stream(stream));
  }

  status fill(native_stream stream, void* to, int byte, std::size_t bytes, side) override {
    return TROUPE_CALL(fill, to, byte, bytes, as_stream(stream));
  }

  status take_launch_error() override {
    return api_.check(api_.take_last_error(), api_.take_last_error.name);
  }

  int peek_launch_error() override { return api_.peek_last_error(); }

  status wait_for_device() override {
    return api_.check(api_.wait_for_device(), api_.wait_for_device.name);
  }

  status wait_for_stream(native_stream stream) override {
    return TROUPE_CALL(wait_for_stream, as_stream(stream));
  }

  status destroy_event(native_event event) override {
    return TROUPE_RELEASE(destroy_event, as_event(event));
  }

  status record(native_event event, native_stream stream) override {
    return TROUPE_CALL(record, as_event(event), as_stream(stream));
  }

  status order_after(native_stream stream, native_event event) override {
    return TROUPE_CALL(order_after, as_stream(stream), as_event(event), 0);
  }

  status wait_for_event(native_event event) override {
    return TROUPE_CALL(wait_for_event, as_event(event));
  }

  // The legacy stream counts as capturing while a stream that it orders against is.
  bool is_stream_capturing(native_stream stream) override {
    auto state = Api::not_capturing;
    const status asked = TROUPE_CALL(is_capturing, as_stream(stream), &state);
    return asked ? state != Api::not_capturing : asked.native_code == Api::implicit_capture;
  }

  // Relaxed, so that the host's threads may go on with whatever they are doing.
  status begin_capture(native_stream stream) override {
    return TROUPE_CALL(begin_capture, as_stream(stream), Api::relaxed);
  }

  status end_capture(native_stream stream, native_capture& captured) override {
    typename Api::capture made = nullptr;
    const status result = TROUPE_CALL(end_capture, as_stream(stream), &made);
    captured = made;
    return result;
  }

  status instantiate(native_capture captured, native_graph& graph) override {
    typename Api::graph made = nullptr;
    std::size_t nodes = 0;
    status result = TROUPE_CALL(graph_nodes, as_capture(captured), nullptr, &nodes);
    if (result && nodes != 0)
      result = TROUPE_CALL(instantiate, &made, as_capture(captured), 0);
    graph = result ? made : nullptr;
    return result;
  }

  status destroy_capture(native_capture captured) override {
    return TROUPE_RELEASE(destroy_capture, as_capture(captured));
  }

  status launch_graph(native_stream stream, native_graph graph) override {
    return TROUPE_CALL(launch_graph, as_graph(graph), as_stream(stream));
  }

  status destroy_graph(native_graph graph) override {
    return TROUPE_RELEASE(destroy_graph, as_graph(graph));
  }

  status find_path(int peer) override {
    int outward = 0;
    int inward = 0;
    status result = TROUPE_CALL(can_access_peer, &outward, index_, peer);
    if (result)
      result = TROUPE_CALL(can_access_peer, &inward, peer, index_);
    if (result && (outward == 0 || inward == 0))
      return {status::unsupported, 0, api_.can_access_peer.name, "there is no path"};
    return result;
  }

  status reach_peer(int peer) override {
    if (const status found = find_path(peer); !found)
      return found;
    const status result = TROUPE_CALL(enable_peer, peer, 0);
    return result.native_code == Api::peer_already_enabled ? status{} : result;
  }

  // A plain copy would not do: it cannot stage mapped pages.
  status copy_between(native_stream stream, void* to, int to_device, const void* from,
                      int from_device, std::size_t bytes) override {
    return TROUPE_CALL(copy_between, to, to_device, from, from_device, bytes, as_stream(stream));
  }

protected:
  static auto as_stream(native_stream stream) { return static_cast<typename Api::stream>(stream); }
  static auto as_event(native_event event) { return static_cast<typename Api::event>(event); }
  static auto as_graph(native_graph graph) { return static_cast<typename Api::graph>(graph); }
  static auto as_capture(native_capture made) { return static_cast<typename Api::capture>(made); }

  status make_event(native_event& event, unsigned flags) {
    typename Api::event made = nullptr;
    const status result = TROUPE_CALL(create_event, &made, flags);
    event = made;
    return result;
  }

  /// Gives a caller's thread the capture mode of the runtime's own. Returns its former one, or -1.
  [[nodiscard]] int relax_thread() const {
    auto mode = Api::relaxed;
    return api_.exchange_mode(&mode) == 0 ? mode : -1;
  }

  void restore_thread(int former_mode) const noexcept {
    if (former_mode == -1)
      return;
    auto mode = static_cast<decltype(Api::relaxed)>(former_mode);
    (void)api_.exchange_mode(&mode);
  }

  const Api& api_;
  int index_;
  const Facts facts_;
};

template <class Api, class Driver>
class gpu_backend final : public backend {
public:
  explicit gpu_backend(const std::string& library) : api_(library) {}

  [[nodiscard]] int device_count() const noexcept override { return api_.device_count; }

  std::unique_ptr<driver> open(int index) override { return std::make_unique<Driver>(api_, index); }

private:
  Api api_;
};

} // namespace troupe::detail
