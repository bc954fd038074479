// The steps that check what one part of a program must not see of another, or must not miss.

#include "tests/model/player.hpp"

namespace troupe::model {
namespace {

constexpr std::size_t looked_at = 512;

} // namespace

// Looks at both ends of some new memory for the other tenant's mark, and then leaves its own.
void player::visit(const step& next) {
  const open_stream& open = streams_[next.stream];
  const stream& on = open.handle;
  const tenant* charged = tenant_of(next);
  if (charged == nullptr)
    return;
  const std::uint8_t own = charged->mark;
  const std::size_t bytes = std::max(next.bytes, looked_at);
  const std::array ends{range{0, looked_at}, range{bytes - looked_at, looked_at}};
  const auto look = [&](const buffer& at, range part) {
    downloads_.push_back(
        {.position = position_,
         .seen = with_room(on, [&] { return on.download(read<std::uint8_t>(at, part)); }),
         .count = part.count,
         .forbidden = own == small_mark ? large_mark : small_mark});
  };

  buffer made;
  try {
    made = next.via == route::straight ? on.allocate(bytes, charged->handle)
                                       : on.allocate(2 * looked_at);
  } catch (const error& why) {
    return scene_.check_refusal(why, next.via == route::straight);
  }
  if (next.via == route::straight) {
    for (const range end : ends)
      look(made, end);
    for (const range end : ends)
      expect(next, with_room(on, [&] { return on.fill(write(made, end), own); }), {});
    return;
  }

  const auto body = [&shared = scene_, &driver = backend_of(open.where), via = next.via, bytes,
                     ends, own, on](task& running, view<std::byte> out) {
    void* native = running.native_stream();
    driver.fill(native, out.data(), 0, out.size());
    buffer owned;
    void* scratch = nullptr;
    try {
      if (via == route::temporary)
        scratch = running.temporary(bytes);
      else if (via == route::workspace)
        scratch = running.workspace(bytes);
      else if (via == route::inner_buffer)
        scratch = (owned = on.allocate(bytes)).data();
      else
        scratch = running.allocator().allocate(bytes);
    } catch (const error& why) {
      return shared.check_refusal(why, true);
    }
    for (const range end : ends) {
      std::byte* at = static_cast<std::byte*>(scratch) + end.offset;
      driver.copy(native, out.subspan(end.offset != 0 ? looked_at : 0).data(), at, looked_at);
      driver.fill(native, at, own, looked_at);
    }
    if (via == route::inner_pointer || via == route::outer_pointer)
      running.allocator().deallocate(scratch);
  };
  expect(
      next,
      with_room(on, [&] { return on.submit({.budget = &charged->handle}, body, overwrite(made)); }),
      {});
  look(made, {0, 2 * looked_at});
}

// A task fails and its mark is dropped. So is that of its reader, if it has one and the step says.
void player::forget(const step& next) {
  const stream& on = streams_[next.stream].handle;
  const stream& other = streams_[(next.stream + 1) % streams_.size()].handle;
  const verdict thrown{errc::task_failed, std::uint64_t{1} << next.shape % 63};
  std::optional<buffer> output = on.try_allocate(kib);
  if (!output)
    return;
  with_room(on, [&] {
    on.submit([thrown](task&) { throw planted_failure{thrown.causes}; }, overwrite(*output));
  });

  const stream& reading = other.device() == on.device() ? other : on;
  mark reader;
  if (next.shape % 3 != 0)
    reader = with_room(reading, [&] { return reading.submit([](task&) {}, read(*output)); });
  output.reset();
  const bool unread = next.shape % 3 != 1;
  if (unread)
    reader = {};
  else
    commands_.push_back({position_, 0, reader, {errc::dependency_failed, thrown.causes}});

  if (next.shape % 3 != 0) // Until then, a reader is left.
    with_room(reading, [&] { return reading.wait({}); }).sync().get();

  const stream& asked = next.shape % 3 == 2 ? reading : on;
  for (const verdict expected : {unread ? thrown : verdict{}, verdict{}}) {
    const future<void> synced = next.variant ? on.device().sync() : asked.sync();
    synced.wait();
    if (const auto wrong = mismatch(synced.error(), expected))
      throw std::logic_error{"in a sync, " + *wrong};
  }
}

} // namespace troupe::model
