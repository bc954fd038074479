#include "actors/shared/unread_failures.hpp"

#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {

class failure_report {
public:
  failure_report(const error& why, command_id command)
      : runtime_(command.timeline->stream->device.runtime.weak_from_this()),
        failure_(std::make_shared<unread_failure>(why, command)) {}
  failure_report(const failure_report&) = delete;
  failure_report& operator=(const failure_report&) = delete;

  ~failure_report() {
    const auto runtime = failure_->taken.is_set() ? nullptr : runtime_.lock();
    if (runtime == nullptr || runtime->is_inherited())
      return;
    runtime->log.guard("listing an unread failure", [&] {
      streams_.for_each([this](const failed_stream& each) {
        stream_state& stream = *each.stream;
        (stream.generation() == each.generation ? stream.unread : stream.unread_of_closed)
            .add(failure_);
      });
      runtime->log.write(log_level::error, std::string{failure_->why.what()} +
                                               " (no mark or reader is left to report this)");
    });
  }

  [[nodiscard]] flag& read() const noexcept { return failure_->taken; }

  void spread_to(stream_state& stream) {
    const failed_stream added{&stream, stream.generation()};
    streams_.add_unless([&](const failed_stream& each) { return each == added; },
                        std::make_shared<failed_stream>(added));
  }

private:
  struct failed_stream {
    stream_state* stream;
    std::uint32_t generation;
    friend bool operator==(const failed_stream&, const failed_stream&) = default;
  };

  std::weak_ptr<runtime_state> runtime_;
  std::shared_ptr<unread_failure> failure_;
  append_only_list<failed_stream> streams_;
};

void fail_command(outcome& failed, const error& why, const outcome* input) {
  if (failed.failure.get() != nullptr)
    return;
  // A command that was lost with its device has no report, since that device's syncs all fail.
  failed.report = input != nullptr && input->report
                      ? input->report
                      : std::make_shared<failure_report>(why, failed.command);
  failed.report->spread_to(*failed.command.timeline->stream);
  if (failed.expected.is_set())
    failed.report->read().set();
  failed.failure.set(why);
}

void note_read(const outcome& failed) noexcept {
  assert(failed.failure.get() != nullptr);
  if (failed.report)
    failed.report->read().set();
}

void pass_failure(const outcome& from, future_core& to) noexcept {
  if (const error* why = from.failure.get())
    to.fail(*why, {from.report, from.report ? &from.report->read() : nullptr});
}

void failure_tally::take(const std::shared_ptr<unread_failure>& found) noexcept {
  if (!found->taken.set())
    return;
  several_ = first_ != nullptr;
  if (first_ == nullptr || (found->command.timeline == first_->command.timeline &&
                            found->command.number < first_->command.number))
    first_ = found;
}

std::optional<error> failure_tally::to_error() const {
  if (first_ == nullptr)
    return std::nullopt;
  const error& why = first_->why;
  return nofail([&] { // They have been taken, so nobody else will report them.
    return error{static_cast<errc>(why.code().value()),
                 std::string{why.what()} + " (no mark or reader reported this" +
                     (several_ ? ", nor other failures, which are in the log)" : ")"),
                 why};
  });
}

unread_failures::~unread_failures() {
  for (const auto& slot : slots_)
    delete slot.load();
}

void unread_failures::add(const std::shared_ptr<unread_failure>& listed) noexcept {
  put(nofail([&] { return std::make_unique<entry>(listed); }));
}

void unread_failures::move_to(unread_failures& other) noexcept {
  for (auto& slot : slots_)
    if (std::unique_ptr<entry> left{slot.exchange(nullptr)})
      other.put(std::move(left));
}

void unread_failures::take_all(failure_tally& found) noexcept {
  for (auto& slot : slots_)
    if (const std::unique_ptr<entry> listed{slot != nullptr ? slot.exchange(nullptr) : nullptr})
      found.take(*listed);
}

void unread_failures::put(std::unique_ptr<entry> added) noexcept {
  entry* moving = added.release();
  for (auto& slot : slots_)
    if (entry* none = nullptr; slot.compare_exchange_strong(none, moving))
      return;

  // From the back, so that the earliest stays: each takes the place of the one before it, until one
  // is found that another stream's sync has taken.
  for (std::size_t at = slots_.size() - 1;
       at > 0 && moving != nullptr && !(*moving)->taken.is_set(); --at)
    moving = slots_.at(at).exchange(moving);
  delete moving;
}

} // namespace troupe::detail
