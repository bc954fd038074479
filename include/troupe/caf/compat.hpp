#pragma once

// All that differs between CAF 0.17 and CAF 1.x. It serves troupe's own source and examples, which
// build with either, and is not part of the API.

#include "troupe/caf/version.hpp"

#include <caf/config.hpp>

static_assert(CAF_MAJOR_VERSION == TROUPE_CAF_MAJOR && CAF_MINOR_VERSION == TROUPE_CAF_MINOR &&
                  CAF_PATCH_VERSION == TROUPE_CAF_PATCH,
              "troupe was built with CAF " TROUPE_CAF_VERSION ", but these are another version's "
              "headers. Two in one process crash, so build troupe with the CAF that you use.");

#include "troupe/error.hpp"
#include "troupe/saturating_time.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/logger.hpp>
#include <caf/type_id.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

// Not by version, since a missing header would hide the message above.
#if __has_include(<caf/anon_mail.hpp>)
#include <caf/anon_mail.hpp>
#include <caf/init_global_meta_objects.hpp>
#else
#include <caf/send.hpp>
#endif

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

namespace troupe::compat {

/// As a timeout, none.
inline constexpr auto forever = std::chrono::nanoseconds::max();

/// CAF adds a timeout to the time, which must not overflow.
inline std::chrono::nanoseconds as_timeout(saturating_duration given) {
  return given < forever / 2 ? std::chrono::nanoseconds{given} : forever;
}

template <class T>
struct field {
  field(const char* name, T& value) noexcept : name(name), value(value) {}

  const char* name;
  T& value;
};

} // namespace troupe::compat

#if TROUPE_CAF_MAJOR >= 1

CAF_ERROR_CODE_ENUM(troupe::errc)

namespace troupe {

template <class Inspector>
bool inspect(Inspector& visit, errc& code) {
  return visit.apply([&] { return static_cast<std::uint8_t>(code); },
                     [&](std::uint8_t number) { code = errc{number}; });
}

} // namespace troupe

namespace troupe::compat {

template <class Request, class Reply>
using replies = caf::result<Reply>(Request);

template <class Inspector>
using inspected = bool;

template <class Inspector, class Object, class... Ts>
bool inspect_fields(Inspector& visit, Object& object, field<Ts>... fields) {
  return visit.object(object).fields(visit.field(fields.name, fields.value)...);
}

/// Types are known to the whole process, and are added while no actor system runs.
template <class Block>
bool add_to_process() {
  caf::core::init_global_meta_objects();
  caf::init_global_meta_objects<Block>();
  return true;
}

template <class Block>
void add_to_config(caf::actor_system_config&) {}

template <class Module>
void load(caf::actor_system_config& settings) {
  Module::init_global_meta_objects();
  settings.load<Module>();
}

template <class T>
void set(caf::actor_system_config& settings, const std::string& key, T value) {
  caf::put(settings.content, "caf." + key, std::move(value));
}

inline std::string name(const char* text) {
  return text;
}

template <class Code = errc>
caf::error make_error(Code code, std::string message) {
  return caf::make_error(code, std::move(message));
}

template <class Code = errc>
bool is_troupes(const caf::error& failure) {
  return failure && failure.category() == caf::type_id_v<Code>;
}

inline std::string render(const caf::error& failure) {
  return failure ? to_string(failure) : "it ended";
}

template <class Self, class Handle, class... Ts>
auto request(Self* self, const Handle& to, std::chrono::nanoseconds timeout, Ts... contents) {
  return self->mail(std::move(contents)...).request(to, timeout);
}

template <class Handle, class... Ts>
void send(const Handle& to, Ts&&... contents) {
  caf::anon_mail(std::forward<Ts>(contents)...).send(to);
}

template <class Handle, class Message>
void send_later(const Handle& to, std::chrono::nanoseconds delay, Message&& message) {
  caf::anon_mail(std::forward<Message>(message)).delay(delay).send(to);
}

inline void respond(const caf::strong_actor_ptr& to, caf::message_id response) {
  to->enqueue(caf::make_mailbox_element(nullptr, response, caf::message{}), nullptr);
}

/// Answers a request with nothing. The sender of a plain message hears nothing at all.
inline void acknowledge(caf::response_promise& promise) {
  promise.deliver();
}

/// Calls `on_down(address, reason)`. An actor must give the same function each time.
template <class Fn>
void monitor(caf::scheduled_actor* self, const caf::actor& whom, Fn on_down) {
  self->monitor(whom, [on_down, address = whom.address()](const caf::error& reason) {
    on_down(address, reason);
  });
}

inline void drop_this_threads_logger() {
  caf::logger::current_logger(static_cast<caf::logger*>(nullptr));
}

/// An actor that can quit and then call `finished`, once its system may be destroyed.
template <class Base>
class finishing_actor : public Base {
protected:
  using Base::Base;

  virtual void finished() noexcept = 0;

  void finish() {
    this->quit();
    finished();
  }
};

} // namespace troupe::compat

#else

namespace troupe {

/// Lets a `caf::error` be compared with an `errc`.
inline caf::error make_error(errc code) {
  return {static_cast<std::uint8_t>(code), caf::atom("troupe")};
}

} // namespace troupe

namespace troupe::compat {

template <class Request, class Reply>
using replies = typename caf::replies_to<Request>::template with<Reply>;

template <class Inspector>
using inspected = typename Inspector::result_type;

template <class Inspector, class Object, class... Ts>
inspected<Inspector> inspect_fields(Inspector& visit, Object&, field<Ts>... fields) {
  return visit(caf::meta::type_name(caf::type_name<Object>::value), fields.value...);
}

/// Types are known to each actor system, from its config.
template <class Block>
bool add_to_process() {
  return false;
}

template <class Block>
void add_to_config(caf::actor_system_config& settings) {
  settings.add_message_types<Block>();
}

template <class Module>
void load(caf::actor_system_config& settings) {
  settings.load<Module>();
}

template <class T>
void set(caf::actor_system_config& settings, const std::string& key, T value) {
  settings.set(key, std::move(value));
}

inline std::chrono::nanoseconds as_timeout(caf::infinite_t) {
  return forever;
}

inline caf::atom_value name(const char* text) {
  return caf::atom_from_string(std::string{text});
}

inline caf::error make_error(errc code, std::string message) {
  return {static_cast<std::uint8_t>(code), caf::atom("troupe"),
          caf::make_message(std::move(message))};
}

inline bool is_troupes(const caf::error& failure) {
  return failure && failure.category() == caf::atom("troupe");
}

inline std::string render(const caf::error& failure) {
  if (failure && failure.category() == caf::atom("system"))
    return to_string(static_cast<caf::sec>(failure.code()));
  if (failure && failure.category() == caf::atom("exit"))
    return to_string(static_cast<caf::exit_reason>(failure.code()));
  return failure ? to_string(failure) : "it ended";
}

template <class Self, class Handle, class... Ts>
auto request(Self* self, const Handle& to, std::chrono::nanoseconds timeout, Ts... contents) {
  const caf::duration limit = timeout == forever ? caf::duration{} : caf::duration{timeout};
  return self->request(to, limit, std::move(contents)...);
}

template <class Handle, class... Ts>
void send(const Handle& to, Ts&&... contents) {
  caf::anon_send(to, std::forward<Ts>(contents)...);
}

template <class Handle, class Message>
void send_later(const Handle& to, std::chrono::nanoseconds delay, Message&& message) {
  caf::delayed_anon_send(to, delay, std::forward<Message>(message));
}

inline void respond(const caf::strong_actor_ptr& to, caf::message_id response) {
  to->enqueue(nullptr, response, caf::message{}, nullptr);
}

inline void acknowledge(caf::response_promise& promise) {
  if (!promise.async())
    promise.deliver(caf::unit);
}

template <class Fn>
void monitor(caf::scheduled_actor* self, const caf::actor& whom, Fn on_down) {
  self->set_down_handler(
      [on_down = std::move(on_down)](caf::down_msg& down) { on_down(down.source, down.reason); });
  self->monitor(whom);
}

inline void drop_this_threads_logger() {
  caf::logger::set_current_actor_system(nullptr);
}

/// An actor that quits tells the system's clock, through a short queue. If the system had stopped
/// its clock by then, the actor could block for good.
template <class Base>
class finishing_actor : public Base {
public:
  bool cleanup(caf::error&& reason, caf::execution_unit* host) override {
    const bool cleaned = Base::cleanup(std::move(reason), host);
    if (std::exchange(finishing_, false))
      finished();
    return cleaned;
  }

protected:
  using Base::Base;

  virtual void finished() noexcept = 0;

  void finish() {
    finishing_ = true;
    this->quit();
  }

private:
  bool finishing_ = false;
};

} // namespace troupe::compat

#endif

namespace troupe::compat {

template <class Handle>
void send_exit(const Handle& to, caf::error reason) {
  send(caf::actor_cast<caf::actor>(to), caf::exit_msg{{}, std::move(reason)});
}

} // namespace troupe::compat
