#pragma once

#include "actors/device/heap_set.hpp"
#include "actors/shared/runtime_state.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace troupe::detail {

/// Makes the mail for a new stream, which starts its actor when a command needs that.
using stream_starter = std::function<std::shared_ptr<stream_mail>(stream_state&)>;

/// A device's streams, from opening to closed. The device actor's.
class stream_table {
public:
  static constexpr std::size_t max_open = 1024;

  stream_table(device_state& device, heap_set& memory, stream_starter start)
      : device_(device), memory_(memory), start_(std::move(start)) {}

  /// A stream with one handle. It inherits the cache of a closed one, if there is any.
  stream_state& open(int priority, const std::string& name);

  /// Each counts one more handle. `find` gives null where `adopt` would open a stream or throw.
  stream_state& adopt(native_stream native, bool transient);
  stream_state* find(native_stream native);

  /// See the messages of the same names.
  std::vector<command_id> pause_adopted();
  void resume_adopted();

  void closed(stream_state& stream);

  /// Closes every stream for good, and answers when the last has drained.
  void close_all(promise<void> answer);

private:
  void check_usable() const;
  void make_room();
  stream_state& start(const stream_facts& facts, bool owned, const std::string& name);
  stream_state* find(native_stream native, stream_facts& facts);
  stream_state& add_place();
  void answer_if_all_closed();

  device_state& device_;
  heap_set& memory_;
  stream_starter start_;
  std::unordered_set<stream_state*> running_;
  std::unordered_map<native_stream, stream_state*> last_adopted_; // Of those, for each handle.
  std::vector<stream_state*> drained_;
  std::size_t opened_ = 0;
  std::size_t pauses_ = 0;
  bool closing_ = false;
  std::optional<promise<void>> all_closed_;
};

} // namespace troupe::detail
