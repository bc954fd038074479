#include "runtime/reports/formats.hpp"
#include "runtime/reports/pickler.hpp"
#include "runtime/reports/tenants.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

namespace troupe::detail {
namespace {

using piece = snapshot::piece;

/// UTF-8 on one line, whatever bytes a user's name has put in it.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char each) { return each < ' '; }, '\xff');
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

void put_frame(pickler& out, const auto& name) {
  out.dict([&] {
    out.entry("filename", "troupe");
    out.entry("line", std::uint64_t{0});
    out.entry("name", name);
  });
}

/// Frames that say something in words.
void put_notes(pickler& out, std::initializer_list<std::string> notes) {
  out.put("frames");
  out.list([&] {
    for (const std::string& each : notes)
      put_frame(out, printable(each));
  });
}

/// The viewer shows and groups blocks by their call stacks, so the purpose and the budget stand in
/// for one.
void put_frames(pickler& out, std::optional<block_purpose> purpose, tenants::name holder = {}) {
  out.put("frames");
  out.list([&] {
    if (!purpose)
      return;
    put_frame(out, purpose == block_purpose::pointer ? "allocator"
                   : purpose == block_purpose::work  ? "temporary"
                                                     : "buffer");
    if (holder)
      put_frame(out, "budget " + json_string(*holder));
  });
}

void put_block(pickler& out, const piece& each, const std::string& label, const tenants& holders) {
  constexpr std::array states{"active_allocated", "active_pending_free", "inactive"};
  out.dict([&] {
    out.entry("address", number_of(each.memory.begin));
    out.entry("size", each.memory.size());
    out.entry("requested_size", each.requested_bytes);
    out.entry("state", states.at(each.state));
    if (!label.empty())
      return put_notes(out, {label});
    put_frames(out, each.state != piece::cached ? std::optional{each.purpose} : std::nullopt,
               holders.holder_of(each.memory.begin));
  });
}

using pool_id = std::pair<std::uint64_t, std::uint64_t>;

/// PyTorch's default pool is (0, 0), and graphs' pools count in the first place.
pool_id pool_id_of(const block_owner& heap) {
  std::uint64_t older_pools = 0;
  heap.device.graph_pools.for_each([&](const graph_pool_state& pool) {
    older_pools += older_pools != 0 || &pool == heap.pool ? 1 : 0;
  });
  return {older_pools, 0};
}

void put_segment(pickler& out, const device_state& device, const snapshot::segment& segment,
                 const tenants& holders) {
  std::array<std::size_t, 3> bytes{};
  std::size_t requested_bytes = 0;
  for (const piece& each : segment.pieces) {
    bytes.at(each.state) += each.memory.size();
    requested_bytes += each.requested_bytes;
  }
  const block_owner* heap = segment.heap;
  out.dict([&] {
    out.entry("device", static_cast<std::uint64_t>(device.where.index));
    out.entry("address", number_of(segment.pieces.front().memory.begin));
    out.entry("total_size", bytes[piece::live] + bytes[piece::pending] + bytes[piece::cached]);
    out.entry("allocated_size", bytes[piece::live]);
    out.entry("active_size", bytes[piece::live] + bytes[piece::pending]);
    out.entry("requested_size", requested_bytes);
    out.entry("stream", heap != nullptr ? stream_number(heap) : 0);
    out.entry("segment_type", segment.for_small_blocks ? "small" : "large");
    out.entry("segment_pool_id", heap != nullptr ? pool_id_of(*heap) : pool_id{});
    out.entry("is_expandable", device.virtual_memory);
    put_frames(out, std::nullopt);
    out.put("blocks");
    out.list([&] {
      for (const piece& each : segment.pieces)
        put_block(out, each, segment.label, holders);
    });
  });
}

/// PyTorch has no such action. Its viewers list it and undo nothing, but they need an address.
void put_eviction(pickler& out, const eviction_info& evicted) {
  const auto at = floor<std::chrono::microseconds>(evicted.at.time_since_epoch());
  out.dict([&] {
    out.entry("action", "evict");
    out.entry("addr", std::uint64_t{0});
    out.entry("size", evicted.bytes);
    out.entry("stream", std::uint64_t{0});
    out.entry("time_us", static_cast<std::uint64_t>(at.count()));
    put_notes(out, {"the region \"" + evicted.region + '"', "forced by " + evicted.forced_by});
  });
}

/// Turns events into trace entries, which the viewer undoes one by one from the final state.
class historian {
public:
  historian(pickler& out, const device_state& device) : out_(out), device_(device) {}

  void tell(std::size_t position) {
    const recorder& recording = *device_.runtime.recorder;
    recording.read(position, [&](const recorder::entry& next) {
      now_ = floor<std::chrono::microseconds>(recording.began.time_since_epoch() + next.at);
      text_ = next.text;
      tenants_.add(next);
      std::visit([this](const auto& event) { see(event); }, next.what);
    });
  }

private:
  void see(const auto& /*not_about_memory*/) {}

  void see(const event::allocated& event) {
    if (!is_main_memory_of(device_, event.asked_of))
      return;
    active_.emplace(event.address, event);
    put("alloc", event);
  }

  void see(const event::dropped& event) {
    if (is_main_memory_of(device_, event.asked_of))
      put("free_requested", active_.at(event.address));
  }

  // A block that was put back unused, as part of a request that could not have all, is not active.
  void see(const event::returned& event) {
    if (!is_main_memory_of(device_, event.heap))
      return;
    if (const auto found = active_.extract(event.address))
      put("free_completed", found.mapped());
  }

  void see(const event::heap_resized& event) {
    if (!is_main_memory_of(device_, event.heap))
      return;
    const char* action = device_.virtual_memory ? (event.grew ? "segment_map" : "segment_unmap")
                                                : (event.grew ? "segment_alloc" : "segment_free");
    reserved_bytes_ += event.grew ? event.memory.size() : -event.memory.size();
    put(action, {"addr", number_of(event.memory.begin)}, event.memory.size(), event.heap);
  }

  void see(const event::refused& event) {
    if (is_main_memory_of(device_, event.asked_of) && event.code == errc::out_of_memory)
      put("oom",
          {"device_free",
           std::max(device_.main_memory.limit_bytes(), reserved_bytes_) - reserved_bytes_},
          event.bytes, event.asked_of);
  }

  void see(const event::pages_resized& event) {
    if (event.device == &device_)
      reserved_bytes_ += static_cast<std::size_t>(event.bytes);
  }

  void see(const event::evicted& event) {
    if (event.device == &device_)
      put_eviction(out_, {std::string{text_.substr(0, event.name_bytes)}, event.bytes,
                          std::string{text_.substr(event.name_bytes)},
                          std::chrono::system_clock::time_point{now_}});
  }

  void put(const char* action, const event::allocated& of) {
    put(action, {"addr", number_of(of.address)}, of.bytes, of.asked_of, of.purpose,
        tenants_.holder_of(of.address));
  }

  void put(const char* action, std::pair<const char*, std::uint64_t> where, std::size_t bytes,
           const block_owner* heap, std::optional<block_purpose> purpose = {},
           tenants::name holder = {}) {
    out_.dict([&] {
      out_.entry("action", action);
      out_.entry(where.first, where.second);
      out_.entry("size", bytes);
      out_.entry("stream", stream_number(heap));
      out_.entry("time_us", static_cast<std::uint64_t>(now_.count()));
      put_frames(out_, purpose, holder);
    });
  }

  pickler& out_;
  const device_state& device_;
  std::chrono::microseconds now_{};
  std::string_view text_;
  std::size_t reserved_bytes_ = 0;
  tenants tenants_;
  std::unordered_map<const std::byte*, event::allocated> active_;
};

} // namespace

void write_torch_snapshot(output_file& to, const device_state& device, const snapshot& heaps) {
  const auto& recorder = device.runtime.recorder;
  const bool has_history = recorder && recorder->is_whole(heaps.recorded);
  tenants holders;
  if (has_history)
    recorder->read(heaps.recorded, [&](const recorder::entry& next) { holders.add(next); });

  pickler out{to};
  out.dict([&] {
    out.put("segments");
    out.list([&] {
      for (const snapshot::segment& each : heaps.segments)
        put_segment(out, device, each, holders);
    });

    out.put("device_traces");
    out.list([&] {
      for (int lower = 0; lower < device.where.index; ++lower)
        out.list([] {});
      out.list([&] {
        if (has_history)
          return historian{out, device}.tell(heaps.recorded);
        for (const eviction_info& each : heaps.evictions)
          put_eviction(out, each);
      });
    });
  });
  out.finish();
}

} // namespace troupe::detail
