#include "tools/serve/tenants.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"

#include <algorithm>
#include <cctype>

namespace serve {
namespace {

void check_room(const load& now, const load& more, const load& most, status code,
                std::string_view whose) {
  if (now.requests + more.requests > most.requests)
    throw refusal{code, "{} has {} requests under way, which is the most", whose, now.requests};
  if (now.bytes + more.bytes > most.bytes)
    throw refusal{code, "{} would have over {} of requests under way", whose,
                  troupe::format_bytes(most.bytes)};
}

} // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= limits::name_bytes &&
         std::ranges::all_of(name, [](unsigned char each) {
           return std::isalnum(each) != 0 || each == '.' || each == '_' || each == '-';
         });
}

std::shared_ptr<tenant> tenants::find_or_add(std::string_view name) {
  if (!is_plain_name(name))
    reject("a tenant's name must be {}", plain_name_rule);
  std::erase_if(active_, [](const auto& entry) { return entry.second.expired(); });
  if (const auto found = active_.find(name); found != active_.end())
    return found->second.lock();
  if (active_.size() == limits::tenants)
    throw refusal{status::unavailable, "{} tenants are active, which is the most", active_.size()};
  auto added = std::make_shared<tenant>();
  added->budget = device_.make_budget(name, budget_bytes_);
  active_.emplace(name, added);
  return added;
}

tenants::ticket::ticket(tenants& all, std::string_view tenant_name, std::size_t body_bytes)
    : holder(all.find_or_add(tenant_name)), all_(all) {
  add({1, body_bytes});
}

void tenants::ticket::grow(std::size_t bytes) {
  if (bytes > bytes_)
    add({0, bytes - bytes_});
}

void tenants::ticket::add(load more) {
  check_room(holder->load, more, {limits::tenant_requests, limits::tenant_bytes},
             status::too_many_requests, "this tenant");
  check_room(all_.load_, more, {limits::requests, limits::request_bytes}, status::unavailable,
             "the server");
  for (load* each : {&holder->load, &all_.load_})
    *each = {each->requests + more.requests, each->bytes + more.bytes};
  bytes_ += more.bytes;
}

tenants::ticket::~ticket() {
  for (load* each : {&holder->load, &all_.load_})
    *each = {each->requests - 1, each->bytes - bytes_};
}

void tenants::answer_claim::resize(std::size_t bytes) {
  if (bytes <= bytes_)
    return hold(bytes);
  if (bytes > limits::answer_bytes)
    throw refusal{status::content_too_large, "the answer could take {}, and the most is {}",
                  troupe::format_bytes(bytes), troupe::format_bytes(limits::answer_bytes)};
  if (const std::size_t others = holder_->answer_bytes - bytes_;
      others != 0 && others + bytes > limits::tenant_answer_bytes)
    throw refusal{status::too_many_requests, "this tenant would have over {} of answers to read",
                  troupe::format_bytes(limits::tenant_answer_bytes)};
  if (all_.answer_bytes_ - bytes_ + bytes > limits::answer_bytes)
    throw refusal{status::unavailable, "the server would have over {} of answers to write",
                  troupe::format_bytes(limits::answer_bytes)};
  hold(bytes);
}

void tenants::answer_claim::hold(std::size_t bytes) {
  for (std::size_t* total : {&holder_->answer_bytes, &all_.answer_bytes_})
    *total = *total - bytes_ + bytes;
  bytes_ = bytes;
}

} // namespace serve
