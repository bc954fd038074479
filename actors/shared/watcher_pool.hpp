#pragma once

#include "actors/mail/address.hpp"
#include "actors/protocol/to_stream.hpp"
#include "actors/sync/append_only_list.hpp"
#include "actors/sync/flag.hpp"

#include <atomic>

namespace troupe::detail {

/// Makes a device current on a watcher's thread, when a chore first has work for it. Nobody waits
/// for a chore whose work another thread took, so it may run after the program has reset the
/// device.
class lazy_activation {
public:
  lazy_activation(device_state& device, bool is_active) noexcept
      : device_(device), is_active_(is_active) {}

  void ensure() noexcept;

private:
  device_state& device_;
  bool is_active_;
};

/// A stream's work for a watcher. It may block, but not for another chore.
class chore {
public:
  chore() = default;
  chore(const chore&) = delete;
  chore& operator=(const chore&) = delete;
  virtual ~chore() = default;

private:
  friend class watcher_pool;

  virtual void run(lazy_activation& thread) noexcept = 0;

  std::atomic<bool> listed_{false}; // Cleared before it runs, so a post that finds it set is done.
  chore* next_ = nullptr;
};

/// A device's watchers, which its streams share. It grows to the number of streams that are busy at
/// once, so no chore waits for another stream's work.
///
/// Any thread pushes a chore, and then summons a watcher unless `summoned_` says that one is on its
/// way. That one clears the flag before it looks at the list. A watcher takes the whole list, keeps
/// one chore, and pushes the rest again in the same way. So only one thread starts at a time, and
/// the watchers that there are get through a burst of short chores before many more have.
class watcher_pool {
public:
  explicit watcher_pool(device_state& device) noexcept : device_(device) {}

  /// Has `work` run once more, from its beginning. Never waits.
  void post(chore& work) noexcept;

  /// Stops the watchers. @pre The device admits no caller any more.
  void close() noexcept;

private:
  class watcher;

  struct member {
    address<watcher_message> actor;
    flag busy; ///< Set by whoever summons it, and cleared when it has run out of chores.
  };

  void push(chore& first) noexcept;
  void summon() noexcept;
  member& start_watcher();
  void serve(lazy_activation& thread) noexcept;
  void serve_as_guest() noexcept;

  device_state& device_;
  std::atomic<chore*> chores_{nullptr};
  std::atomic<bool> summoned_{false};
  append_only_list<member> members_;
};

} // namespace troupe::detail
