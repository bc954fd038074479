// Lends a view's memory to an array of another library.

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "python/host/future.hpp"
#include "python/host/view.hpp"
#include "troupe/detail/exchange.hpp"

namespace troupe::python {
namespace {

/// What `__dlpack__` is given by a consumer that orders its own work.
constexpr std::intptr_t no_stream = -1;

/// What an array owns. The buffer goes before the loan, which may have to fence its drop.
struct array_loan {
  std::shared_ptr<void> lent;
  std::shared_ptr<buffer_state> buffer;
  std::shared_ptr<range_pin> pin;
};

/// DLPack calls CUDA's legacy default stream 1, and the library calls it null.
void* native_stream_named(std::optional<std::intptr_t> consumer) {
  if (consumer.value_or(0) < 0)
    refuse("DLPack has no stream " + std::to_string(*consumer));
  return consumer.value_or(0) <= 1 ? nullptr : pointer_at(static_cast<std::uintptr_t>(*consumer));
}

/// The task's own access has ordered it already, but only on the task's stream.
std::shared_ptr<void> lend_in_task(const view_handle& view, buffer_state& state,
                                   std::optional<std::intptr_t> consumer) {
  const bool launches = !state.memory.place().on_host() && consumer != no_stream;
  const access declared =
      make_access(state, view.read_only ? access_mode::read : access_mode::use, view.part);
  std::shared_ptr<void> lent;
  view.source->task->call([&](task& running) {
    const auto own = static_cast<std::intptr_t>(address_of(running.native_stream()));
    if (launches && native_stream_named(consumer) != native_stream_named(own))
      refuse("a task's view is ready only on the task's stream; make task.native_stream current, "
             "as torch.cuda.stream(torch.cuda.ExternalStream(task.native_stream)) does");
    lent = detail::lend(declared, {});
  });
  return lent;
}

std::shared_ptr<void> lend_outside_task(const view_handle& view, buffer_state& state,
                                        std::optional<std::intptr_t> consumer) {
  const access declared =
      make_access(state, view.read_only ? access_mode::read : access_mode::write, view.part);
  const bool on_host = state.memory.place().on_host();
  if (on_host)
    wait_for(state.memory.idle());
  std::shared_ptr<void> lent = without_gil([&] { return detail::lend(declared, {}); });
  if (on_host || consumer == no_stream)
    return lent;

  // Until the second loan is made, the first keeps a region's buffer resident.
  const stream launcher = without_gil([&, native = native_stream_named(consumer)] {
    const stream known = state.device.find_stream(native);
    return known ? known : state.device.adopt_stream(native);
  });
  std::shared_ptr<void> recorded;
  when_recordable(launcher, state.memory, declared,
                  [&] { recorded = detail::lend(declared, launcher); });
  return recorded;
}

template <class... Traits>
nb::object make_array(const view_handle& view, void* start, place where, nb::handle owner) {
  const auto [device_type, device_id] = dlpack_device_of(where);
  const nb::dlpack::dtype type{static_cast<std::uint8_t>(view.element->code),
                               static_cast<std::uint8_t>(view.element->bytes * 8), 1};
  return nb::cast(nb::ndarray<nb::array_api, Traits...>{start, view.shape.size(), view.shape.data(),
                                                        owner, nullptr, type, device_type,
                                                        device_id},
                  nb::rv_policy::reference);
}

} // namespace

std::pair<int, int> dlpack_device_of(place where) {
  if (where.on_host())
    return {nb::device::cpu::value, 0};
  if (where.kind == device_kind::xpu)
    throw error{errc::not_supported, "DLPack has no device type for " + to_string(where)};
  return {where.kind == device_kind::cuda ? nb::device::cuda::value : nb::device::rocm::value,
          where.index};
}

nb::object export_array(const view_handle& view, std::optional<std::intptr_t> consumer) {
  auto loan = std::make_unique<array_loan>();
  loan->buffer = view.buffer();
  buffer_state& state = *loan->buffer;
  const place where = state.memory.place();
  if (state.memory.size() != 0 && state.memory.data() == nullptr)
    throw error{errc::shut_down, "cannot make an array of a buffer: the runtime has shut down"};

  loan->pin = pin_committed(state, view.part, view.source->pin.get());
  void* const start = make_access(state, access_mode::read, view.part).data();
  loan->lent = view.source->task != nullptr ? lend_in_task(view, state, consumer)
                                            : lend_outside_task(view, state, consumer);

  const nb::capsule owner{loan.get(),
                          [](void* doomed) noexcept { delete static_cast<array_loan*>(doomed); }};
  (void)loan.release();
  return view.read_only ? make_array<nb::ro>(view, start, where, owner)
                        : make_array<>(view, start, where, owner);
}

} // namespace troupe::python
