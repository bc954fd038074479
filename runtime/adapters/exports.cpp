// Buffers that are exchanged with other libraries.

#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/graph_state.hpp"
#include "runtime/memory/regions.hpp"
#include "troupe/detail/exchange.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

/// Whether somebody else can destroy it, and a wait for the whole device can stand in for it.
bool may_vanish(const stream_state& stream) noexcept {
  constexpr std::uintptr_t legacy_stream = 1; // Or null.
  return !stream.owned && reinterpret_cast<std::uintptr_t>(stream.facts.native) > legacy_stream &&
         stream.device.where.kind != device_kind::xpu;
}

/// The consumer's stream, kept open so that its launches can be fenced.
std::shared_ptr<const void> keep_open(const stream& consumer) {
  stream_state& own = handle_access::state_of(consumer);
  if (!may_vanish(own))
    return std::make_shared<stream>(consumer);
  own.retain_for_loan();
  return {&own, [runtime = own.device.runtime.shared_from_this()](stream_state* kept) {
            if (!runtime->is_inherited())
              kept->release_loan();
          }};
}

class export_loan {
public:
  export_loan(block& lent, const stream& consumer)
      : consumer_(consumer ? keep_open(consumer) : nullptr), memory_(share(lent)) {
    lent.owner->device.loans.lend(lent);
  }

  export_loan(const export_loan&) = delete;
  export_loan& operator=(const export_loan&) = delete;

  ~export_loan() {
    hold.reset();
    const block& lent = *handle_access::block_of(memory_);
    lent.owner->device.loans.take_back(lent);
  }

  std::shared_ptr<const void> hold; ///< If it is a region's.

private:
  std::shared_ptr<const void> consumer_; // It outlasts the drop, which must fence it.
  buffer memory_;
};

} // namespace

std::shared_ptr<void> lend(const access& declared, const stream& consumer) {
  block& lent = handle_access::block_of(declared);
  auto made = std::make_shared<export_loan>(lent, consumer);
  if (lent.purpose == block_purpose::paged)
    made->hold = extend_hold(declared, std::make_shared<buffer>(share(lent)));
  if (!consumer)
    return made;

  stream_state& own = handle_access::state_of(consumer);
  const std::uint64_t earlier_work = own.last_work();
  consumer.record(declared);

  // If that took a command, its event is still to be recorded on a stream that may soon be gone.
  if (const std::uint64_t work = own.last_work(); work != earlier_work && !must_not_wait())
    await(own.timeline.issued, work);
  return made;
}

bool is_committed(const access& declared) {
  return is_committed(declared, declared.size_bytes());
}

void forbid_writes(buffer& wrapped) noexcept {
  block& imported = *handle_access::block_of(wrapped);
  assert(imported.purpose == block_purpose::wrapped);
  imported.read_only = true;
}

} // namespace troupe::detail
