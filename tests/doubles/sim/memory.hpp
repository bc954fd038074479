#pragma once

#include "tests/doubles/sim/control.hpp"
#include "tests/doubles/sim/range.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace troupe::sim {

enum class memory_kind { device, pinned };

/// Names physical pages that have been created, whether or not they are mapped.
using page_handle = std::uint64_t;

/// What does a piece of work, which decides the memory that it can touch.
struct engine {
  enum kind_type {
    kernel,    ///< Pinned memory, and device memory that `device` has access to.
    copy,      ///< Also pageable memory and every device's segments.
    peer_copy, ///< Also the pages that only another device has access to.
  };

  kind_type kind = kernel;
  int device = 0;
};

/// Which addresses exist on the machine, and whose they are. None is ever given out twice, so a
/// stale one stays wrong. Members throw `outcome` when they fail, and then change nothing.
class memory {
public:
  struct segment {
    range bytes;
    memory_kind kind = memory_kind::device;
    int device = 0;
    bool portable = false; ///< Pinned for every device, not only for its own.
    bool freed = false;
  };

  explicit memory(const settings& machine);
  memory(const memory&) = delete;
  memory& operator=(const memory&) = delete;
  ~memory();

  address allocate(memory_kind kind, int device, std::size_t bytes, bool portable);
  [[nodiscard]] segment segment_at(memory_kind kind, address begin) const;
  void free(memory_kind kind, address begin);

  /// Counts device memory that the program has no address for.
  void charge(int device, std::size_t bytes);
  void refund(int device, std::size_t bytes) { account(device).device_bytes -= bytes; }

  address reserve(int device, std::size_t bytes, std::size_t alignment);
  void unreserve(range where);
  page_handle create_pages(int device, std::size_t bytes, bool shareable);
  void release_pages(page_handle handle);
  void map(range where, page_handle handle);
  void grant(range where, const std::vector<int>& devices);
  void unmap(range where);

  /// Opens the segments of `owner`, but not its pages, to the kernels of `device`.
  void enable_peer(int device, int owner);

  /// Why queued work cannot touch `where`, if it cannot.
  [[nodiscard]] std::optional<std::string> obstacle(range where, engine by) const;

  /// The device whose memory lies at `at`, if any does.
  [[nodiscard]] std::optional<int> owner(address at) const;

  /// Whether `at` is host memory that is not pinned for `device`.
  [[nodiscard]] bool pageable(address at, int device) const;

  /// Only the members about memory are filled in.
  [[nodiscard]] usage in_use(int device) const;
  [[nodiscard]] holdings held() const;
  [[nodiscard]] std::size_t inaccessible_pages() const;

private:
  struct reservation {
    range bytes;
    int device = 0;
  };

  struct pages {
    std::size_t bytes = 0;
    int device = 0;
    bool shareable = false;
    int mappings = 0;
    bool released = false;
  };

  struct mapping {
    range bytes;
    page_handle handle = 0;
    std::set<int> granted{};
  };

  usage& account(int device) { return accounts_.at(static_cast<std::size_t>(device)); }
  address take_addresses(std::size_t bytes, std::size_t alignment);
  pages& held_pages(page_handle handle);
  void reclaim_if_unused(page_handle handle);
  [[nodiscard]] bool any_mapping_in(range where) const;
  std::vector<mapping*> whole_mappings(range where);
  [[nodiscard]] std::optional<std::string> mapping_obstacle(range where, engine by) const;

  std::size_t capacity_;
  std::size_t segment_alignment_;
  bool peer_access_;
  std::set<std::pair<int, int>> peers_;
  std::vector<usage> accounts_;
  address next_address_ = first_device_address;
  page_handle next_handle_ = 1;
  std::map<address, segment> segments_;
  std::map<address, reservation> reservations_;
  std::map<address, mapping> mappings_;
  std::map<page_handle, pages> pages_;
};

} // namespace troupe::sim
