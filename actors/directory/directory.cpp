#include "actors/directory/directory.hpp"

#include "actors/device/device_actor.hpp"
#include "actors/reaper/reaper.hpp"
#include "actors/release/release_actor.hpp"
#include "actors/stream/stream_actor.hpp"
#include "devices/cpu/cpu.hpp"

#include <spdlog/fmt/fmt.h>

#include <cassert>

namespace troupe::detail {
namespace {

static_assert(max_limit <= free_bins::max_bytes / 4);

bool is_selected(const config& settings, place where) {
  return settings.devices.empty() || where.kind == device_kind::cpu ||
         std::ranges::any_of(settings.devices,
                             [&](const std::string& name) { return place::parse(name) == where; });
}

void apply_settings(device_state& device, const config& settings) {
  memory_size limit = settings.limit;
  for (const auto& [name, own_limit] : settings.limits)
    if (place::parse(name) == device.where)
      limit = own_limit;

  const driver_traits& traits = device.driver->traits();
  const std::size_t bytes = std::min(limit.bytes_of(traits.memory_bytes), max_limit);
  device.main_memory.set_limit(bytes);
  device.pinned_memory.set_limit(
      std::min(settings.pinned_limit.bytes_of(host_memory_bytes()), max_limit));
  device.max_staged_bytes =
      std::max<std::size_t>(settings.max_staging.bytes_of(host_memory_bytes()), 1);
  device.max_saved_bytes = settings.host_limit.bytes_of(host_memory_bytes());
  device.virtual_memory = settings.virtual_memory && device.driver->virtual_memory() != nullptr &&
                          traits.page_bytes <= bytes;
}

} // namespace

void directory::receive(directory_message&& message) {
  if (!closed_)
    std::visit([this](auto& each) { handle(std::move(each)); }, message);
}

void directory::handle(open_device wanted) {
  try {
    device_state* known = runtime_.devices.find([&](const device_state& each) {
      return each.where == wanted.where && each.is_open.is_set();
    });
    wanted.answer.succeed(known != nullptr ? known : &open(wanted.where, wanted.plain_peer_copies));
  } catch (const error& why) {
    wanted.answer.fail({errc::no_such_device,
                        fmt::format("cannot open {}: {}", to_string(wanted.where), why.what())});
  }
}

void directory::handle(list_devices wanted) {
  std::vector<place> found;
  for (const backend_entry& entry : backends()) {
    try {
      for (int index = 0; index < load(entry).device_count(); ++index)
        if (is_selected(runtime_.settings, {entry.kind, index}))
          found.push_back({entry.kind, index});
    } catch (const error& why) {
      runtime_.log.write(log_level::info, fmt::format("no {} device: {}", entry.name, why.what()));
    }
  }
  wanted.answer.succeed(std::move(found));
}

void directory::handle(start_planner wanted) {
  try {
    if (!has_planner_)
      runtime_.planner.open(
          runtime_.actors->spawn<job>("troupe-planner", std::make_unique<job_runner>()));
    has_planner_ = true;
    wanted.answer.succeed();
  } catch (const error& why) {
    wanted.answer.fail(why);
  }
}

void directory::handle(close_directory closing) {
  closed_ = true;
  closing.answer.succeed();
}

backend& directory::load(const backend_entry& entry) {
  backend*& loaded = backends_[entry.kind];
  if (loaded == nullptr)
    loaded = &runtime_.backends.add(std::shared_ptr{entry.load(runtime_.settings)});
  return *loaded;
}

device_state& directory::open(place where, bool plain_peer_copies) {
  if (!is_selected(runtime_.settings, where))
    throw error{errc::no_such_device, fmt::format("the devices selected are {}",
                                                  fmt::join(runtime_.settings.devices, ", "))};
  const backend_entry& entry = backends()[static_cast<std::size_t>(where.kind)];
  backend& library = load(entry);
  if (where.index < 0 || where.index >= library.device_count())
    throw error{errc::no_such_device,
                fmt::format("the {} devices are numbered from 0 to {}, and this is {}", entry.name,
                            library.device_count() - 1, where.index)};

  device_state& device = runtime_.devices.emplace(runtime_, where, library.open(where.index));
  assert(library.device_count() == 1 || device.driver->peers() != nullptr);
  if (device.driver->traits().asynchronous)
    on_gpu_opened_(std::hash<std::string>{}(to_string(where)));
  apply_settings(device, runtime_.settings);
  for (int peer = 0; plain_peer_copies && peer < library.device_count(); ++peer)
    if (peer != where.index && is_selected(runtime_.settings, {where.kind, peer}) &&
        !device.driver->peers()->find_path(peer))
      device.virtual_memory = false;
  start_actors(device);
  device.is_open.set();
  runtime_.log.write(log_level::info,
                     fmt::format("opened {} ({}): limit {}, heaps over {}", to_string(where),
                                 device.driver->traits().name,
                                 format_bytes(device.main_memory.limit_bytes()),
                                 device.virtual_memory ? "virtual memory" : "segments"));
  return device;
}

void directory::start_actors(device_state& device) {
  actor_host& actors = *runtime_.actors;
  // No address opens until all three have started; if one cannot, the others stop again.
  auto reaper =
      actors.spawn<reaper_message>("troupe-reaper", std::make_unique<detail::reaper>(device));
  // It calls the driver as it starts, and nothing else would keep that from coming much later.
  ask<void>([&](promise<void> started) {
    reaper->receive(job{[started = std::move(started)]() mutable { started.succeed(); }});
  });
  auto release =
      actors.spawn<release_message>("troupe-release", std::make_unique<release_actor>(device));
  device.actor.open(actors.spawn<device_message>(
      "troupe-device", std::make_unique<device_actor>(device, stream_actor::make_mail)));
  device.release.open(std::move(release));
  device.reaper.open(std::move(reaper));
}

} // namespace troupe::detail
