#include "actors/trace/recorder.hpp"

#include "troupe/memory_size.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <thread>

namespace troupe::detail {
namespace {

/// An event in memory, followed by its text. Before it lies a word that says when it can be read.
struct stored {
  event::any what;
  std::chrono::nanoseconds at;
  thread_id thread;
  std::uint32_t text_bytes;
};

enum class seal : std::uint64_t { unwritten, written, did_not_fit };

constexpr std::size_t longest_text = 1024;

constexpr std::size_t bytes_for(std::size_t text_bytes) noexcept {
  return round_up(sizeof(seal) + sizeof(stored) + text_bytes, sizeof(seal));
}

std::atomic_ref<seal> seal_at(std::byte* place) noexcept {
  return std::atomic_ref{*reinterpret_cast<seal*>(place)};
}

} // namespace

recorder::recorder(std::string folder, std::size_t max_bytes)
    : folder(std::move(folder)), size_(max_bytes / sizeof(seal) * sizeof(seal)),
      memory_(static_cast<std::byte*>(mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (memory_ == MAP_FAILED) // NOLINT(performance-no-int-to-ptr)
    throw error{errc::out_of_memory,
                "there is no room for a max_recording of " + format_bytes(max_bytes)};
}

recorder::~recorder() {
  munmap(memory_, size_);
}

void recorder::add(const event::any& what, std::string_view text, thread_id thread) noexcept {
  if (!is_whole(taken_.load(std::memory_order_relaxed)))
    return;
  text = text.substr(0, longest_text);
  const std::size_t bytes = bytes_for(text.size());
  const std::size_t offset = taken_.fetch_add(bytes);
  if (is_whole(offset + bytes)) {
    auto* made = new (memory_ + offset + sizeof(seal))
        stored{what, std::chrono::steady_clock::now() - origin_, thread,
               static_cast<std::uint32_t>(text.size())};
    std::ranges::copy(text, reinterpret_cast<char*>(made + 1));
    return seal_at(memory_ + offset).store(seal::written, std::memory_order_release);
  }
  if (offset < size_)
    seal_at(memory_ + offset).store(seal::did_not_fit, std::memory_order_release);
}

void recorder::allocated(const block& granted, thread_id asker) noexcept {
  if (granted.memory.empty())
    return;
  if (granted.budget)
    add(event::charged{granted.budget.get(), granted.memory.begin}, {}, asker);
  add(event::allocated{granted.owner, granted.memory.begin, granted.requested_bytes,
                       granted.purpose},
      {}, asker);
}

void recorder::read(std::size_t position, const std::function<void(const entry&)>& visit) const {
  std::chrono::nanoseconds latest{};
  for (std::size_t offset = 0; offset < std::min(position, size_);) {
    const seal state = seal_at(memory_ + offset).load(std::memory_order_acquire);
    if (state == seal::did_not_fit)
      return;
    if (state == seal::unwritten) {
      // Its writer is between two instructions. To be woken instead, every writer would have to
      // look for a reader, and only a thread that is saving a file ever comes here.
      std::this_thread::yield();
      continue;
    }
    const auto* next = reinterpret_cast<const stored*>(memory_ + offset + sizeof(seal));
    latest = std::max(latest, next->at);
    visit({next->what,
           latest,
           next->thread,
           {reinterpret_cast<const char*>(next + 1), next->text_bytes}});
    offset += bytes_for(next->text_bytes);
  }
}

} // namespace troupe::detail
