#include "actors/mover/mover_pool.hpp"

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {
namespace {

class mover_actor final : public receiver<job> {
public:
  explicit mover_actor(device_state& device) noexcept : device_(device) {}

  void start() override { device_.activate(); }
  void receive(job&& work) override { work(); }
  void died(const std::string& cause) override { device_.lose_with_actor(cause); }

private:
  device_state& device_;
};

} // namespace

void mover_pool::start(lane which) {
  constexpr std::array names{"troupe-load", "troupe-save", "troupe-clear"};
  running& own = movers_[which];
  if (own.mailbox)
    return;
  if (spill_ == nullptr)
    spill_ = std::make_shared<spill_file>(device_.runtime.settings.spill_directory);
  own.logic = std::make_shared<mover>(device_, spill_);
  own.mailbox =
      device_.runtime.actors->spawn<job>(names[which], std::make_unique<mover_actor>(device_));
}

std::size_t mover_pool::stop() noexcept {
  std::size_t stopping = 0;
  for (const lane which : {loading, saving, clearing}) {
    if (movers_[which].mailbox == nullptr)
      continue;
    post(which, [&device = device_](mover& own) {
      own.close();
      device.tell_pager(mover_stopped{});
    });
    movers_[which] = {};
    ++stopping;
  }
  spill_.reset();
  return stopping;
}

} // namespace troupe::detail
