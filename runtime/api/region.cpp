#include "troupe/region.hpp"

#include "actors/mover/source_file.hpp"
#include "actors/shared/pinning.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/async_allocation.hpp"
#include "runtime/memory/regions.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe {
namespace {

std::unique_ptr<detail::page_request> request_from(const wait_options& options, const char* asker) {
  if (options.budget != nullptr)
    throw error{errc::invalid_argument,
                fmt::format("{} takes no budget: a region is charged to its own", asker)};
  auto request = std::make_unique<detail::page_request>();
  request->asker = asker;
  request->priority = options.priority;
  request->deadline = detail::deadline_of(options);
  return request;
}

std::stop_token token_of(const wait_options& options) noexcept {
  return options.stop != nullptr ? *options.stop : std::stop_token{};
}

} // namespace

region device::make_region(std::string_view name, region_options options) const {
  return detail::handle_access::make_region(detail::make_region(state(), name, options));
}

std::vector<eviction_info> device::evictions() const {
  return detail::ask<std::vector<eviction_info>>(
             [this](auto answer) { state().tell_pager(detail::list_evictions{std::move(answer)}); })
      .get();
}

const buffer& detail::whole_of(const region& all) {
  return handle_access::state_of(all).whole;
}

std::string region::name() const {
  return state().state->name;
}

region_stats region::stats() const {
  return state().state->figures.snapshot();
}

buffer region::allocate(std::size_t bytes) const {
  return allocate_in(state(), bytes);
}

buffer region::load(const std::string& path, range part) const {
  const detail::region_handle& own = state();
  auto file = std::make_shared<const detail::source_file>(path);
  const std::size_t size = file->size();
  const bool to_the_end = part.count == std::dynamic_extent;
  if (part.offset > size || (!to_the_end && part.count > size - part.offset))
    throw error{
        errc::invalid_argument,
        fmt::format("cannot load {} bytes from offset {} of \"{}\": it is too short, with {}",
                    to_the_end ? "the" : std::to_string(part.count), part.offset, path, size)};
  return allocate_in(own, to_the_end ? size - part.offset : part.count,
                     {std::move(file), part.offset});
}

allocator region::allocator() const {
  (void)state();
  return troupe::allocator{state_};
}

future<std::size_t> region::evict() const {
  const std::shared_ptr<detail::region_state>& own = state().state;
  auto [answer, evicted] = own->device.runtime.make_promise<std::size_t>();
  own->device.tell_pager(detail::evict_region{own, last_uses(*own->whole), std::move(answer)});
  return std::move(evicted);
}

future<void> region::restore(const wait_options& options) const {
  const detail::region_state& own = *state().state;
  const auto result = own.device.runtime.make_future_state<void>();
  auto request = request_from(options, "a restore");
  request->demand = std::make_shared<detail::page_demand>(own.device, detail::page_demand::restore);
  request->demand->add({own.whole, access_mode::read});
  request->kept = state_;
  request->answer = result;
  send_page_request(std::move(request), token_of(options));
  return future<void>{result};
}

future<residency> region::hold(access_mode mode, const wait_options& options) const {
  const detail::region_state& own = *state().state;
  const auto result = own.device.runtime.make_future_state<residency>();
  auto request = request_from(options, "a hold");
  result->value.emplace().hold_ = prepare_hold(*request, {own.whole, mode}, state_);
  request->answer = result;
  send_page_request(std::move(request), token_of(options));
  return future<residency>{result};
}

detail::region_handle& region::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the region handle is empty"};
  state_->state->device.runtime.check_process();
  return *state_;
}

} // namespace troupe
