#pragma once

#include "actors/device/device_actor.hpp"
#include "actors/release/release_actor.hpp"
#include "actors/stream/stream_actor.hpp"
#include "devices/cpu/cpu.hpp"

#include <gtest/gtest.h>

#include <deque>

namespace troupe::detail {

/// A mailbox that keeps its messages until the test hands them to the actor.
template <class Message>
class held_mail {
public:
  void hold(address<Message>& at) { at.open(make_inlet()); }
  std::unique_ptr<receiver<Message>> make_inlet() { return std::make_unique<inlet>(messages_); }

  [[nodiscard]] bool empty() const noexcept { return messages_.empty(); }

  template <class Kind>
  [[nodiscard]] bool next_is() const noexcept {
    return !empty() && std::holds_alternative<Kind>(messages_.front());
  }

  /// Returns false if there was no message.
  bool deliver_one(receiver<Message>& actor) {
    if (empty())
      return false;
    Message next = std::move(messages_.front());
    messages_.pop_front();
    actor.receive(std::move(next));
    return true;
  }

private:
  struct inlet final : receiver<Message> {
    explicit inlet(std::deque<Message>& to) : to(to) {}
    void receive(Message&& message) override { to.push_back(std::move(message)); }
    void receive_later(Message&&, std::chrono::nanoseconds) override {} // No time passes here.
    std::deque<Message>& to;
  };

  std::deque<Message> messages_;
};

class held_stream_mail final : public stream_mail, public held_mail<stream_message> {
public:
  using stream_mail::stream_mail;

  bool has_started = false;

private:
  std::unique_ptr<mailbox> make_actor() override {
    has_started = true;
    return make_inlet();
  }
};

/// A CPU device whose actors have no threads. Each takes a step only when the test says so.
class stepped_device : public ::testing::Test {
protected:
  static constexpr std::size_t page = std::size_t{2} << 20;

  struct stepped_stream {
    explicit stepped_stream(stream_state& state) : state(state) {}
    bool step() { return mail.deliver_one(actor); }

    /// Sends a command, and lets the actor take its next message.
    void receive(command_ptr work) {
      mail.send(std::move(work));
      step();
    }

    stream_state& state;
    std::shared_ptr<held_stream_mail> self = std::make_shared<held_stream_mail>(state.device);
    held_stream_mail& mail = *self;
    stream_actor actor{state, self};
  };

  /// A promise for a message to carry, and what becomes of it.
  template <class T>
  struct answer {
    operator promise<T>() const { return promise<T>{state}; }
    future_state<T>* operator->() const { return state.get(); }
    T operator*() const { return state->value.value(); }
    std::shared_ptr<future_state<T>> state = std::make_shared<future_state<T>>();
  };

  explicit stepped_device(config settings = {})
      : runtime(std::make_shared<runtime_state>(std::move(settings))) {
    device.main_memory.set_limit(4 * page);
    device.virtual_memory = true;
    device_mail.hold(device.actor);
    release_mail.hold(device.release);
    reaper_mail.hold(device.reaper);
    owner.emplace(device, [this](stream_state& made) { return streams.emplace_back(made).self; });
  }

  /// The test must have dropped its blocks.
  void TearDown() override {
    deliver_all();
    const answer<void> closed;
    releaser.receive(close_memory{closed});
    deliver_all();
    EXPECT_TRUE(closed->ready());
    EXPECT_EQ(device.main_memory.reserved_bytes(), 0U);
  }

  bool step_device() { return device_mail.deliver_one(*owner); }
  bool step_release() { return release_mail.deliver_one(releaser); }

  /// Delivers messages until none is left.
  void deliver_all() {
    while (step_device() || step_release() ||
           std::ranges::any_of(streams, [](stepped_stream& each) { return each.step(); })) {
    }
  }

  stepped_stream& open() {
    const answer<stream_state*> opened;
    owner->receive(open_stream{0, "", opened});
    EXPECT_EQ(*opened, &streams.back().state);
    return streams.back();
  }

  answer<block*> ask_for(stepped_stream& stream, std::size_t bytes) {
    answer<block*> granted;
    owner->receive(allocate_block{stream.state.buffers, bytes, {}, false, granted});
    return granted;
  }

  block& allocate(stepped_stream& stream, std::size_t bytes) { return **ask_for(stream, bytes); }

  /// Numbers a command, and does not send it.
  static command_ptr number(stepped_stream& stream, task_body body = {},
                            std::vector<command_id> waits = {}) {
    command_ptr made = make_command();
    made->body = std::move(body);
    made->waits = std::move(waits);
    EXPECT_TRUE(stream.state.try_number(*made, 100));
    return made;
  }

  /// Leaves a command that uses the block in the stream's mailbox.
  static command_id use(stepped_stream& stream, block& used) {
    command_ptr made = number(stream);
    const command_id id = made->result->command;
    used.users.raise(id);
    stream.self->send(std::move(made));
    return id;
  }

  static void drop(block& dropped) { dropped.owner->release(dropped); }

  std::shared_ptr<runtime_state> runtime;
  device_state device{*runtime, {}, load_cpu({})->open(0)};
  held_mail<device_message> device_mail;
  held_mail<release_message> release_mail;
  held_mail<reaper_message> reaper_mail;
  std::deque<stepped_stream> streams;
  std::optional<device_actor> owner;
  release_actor releaser{device};
};

} // namespace troupe::detail
