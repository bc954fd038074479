#include "examples/serve/tenants.hpp"

#include "examples/serve/limits.hpp"
#include "examples/serve/refusal.hpp"

#include <algorithm>
#include <cctype>

namespace serve {
namespace {

void check_room(const load& now, std::size_t more_bytes, const load& most, status code,
                std::string_view whose) {
  if (now.requests == most.requests)
    throw refusal{code, "{} has {} requests under way, which is the most", whose, now.requests};
  if (now.bytes + more_bytes > most.bytes)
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
    : holder(all.find_or_add(tenant_name)), all_(all), bytes_(body_bytes) {
  check_room(holder->load, bytes_, {limits::tenant_requests, limits::tenant_bytes},
             status::too_many_requests, "this tenant");
  check_room(all_.load_, bytes_, {limits::requests, limits::request_bytes}, status::unavailable,
             "the server");
  for (load* each : {&holder->load, &all_.load_})
    *each = {each->requests + 1, each->bytes + bytes_};
}

tenants::ticket::~ticket() {
  for (load* each : {&holder->load, &all_.load_})
    *each = {each->requests - 1, each->bytes - bytes_};
}

} // namespace serve
