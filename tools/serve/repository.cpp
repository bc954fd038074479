#include "tools/serve/repository.hpp"

#include "tools/serve/limits.hpp"

#include <asio/co_spawn.hpp>
#include <asio/post.hpp>

#include <algorithm>
#include <set>

namespace serve {
namespace {

constexpr std::string_view unloaded_reason = "unloaded";

troupe::region_stats weights_of(const served_model* loaded) {
  if (loaded == nullptr || !loaded->engine->weights().region)
    return {};
  return loaded->engine->weights().region.stats();
}

} // namespace

repository::repository(const options& settings, std::unique_ptr<model> only, loader& loads,
                       asio::any_io_executor loop, asio::thread_pool& workers)
    : settings_(settings), loader_(loads), loop_(std::move(loop)), workers_(workers) {
  if (only) {
    const model_id id{settings.name};
    slots_[id].loaded = share(id, std::move(only), entry_of(id.name).max_batch);
    return;
  }
  folder_.emplace(settings.model_folder);
  for (const auto& [name, rows] : settings.max_batch)
    if (!has(name))
      throw std::invalid_argument{fmt::format("--max-batch: there is no model {} in {}",
                                              excerpt(name), settings.model_folder)};
}

std::vector<std::uint64_t> repository::versions(std::string_view name) const {
  if (folder_)
    return folder_->versions(name);
  return name == settings_.name ? std::vector{model_id{}.version} : std::vector<std::uint64_t>{};
}

bool repository::has(std::string_view name) const {
  return entries_.contains(name) || !versions(name).empty();
}

std::uint64_t repository::highest_version(std::string_view name) const {
  const std::vector<std::uint64_t> all = versions(name);
  if (!all.empty())
    return all.back();
  if (!folder_)
    throw refusal{status::not_found, "there is no model {}, only '{}'", excerpt(name),
                  settings_.name};
  throw refusal{status::not_found,
                "there is no model {}; each is a file NAME/VERSION/model.onnx in the folder",
                excerpt(name)};
}

repository::entry& repository::entry_of(std::string_view name) {
  if (const auto known = entries_.find(name); known != entries_.end())
    return known->second;
  const auto rows = settings_.max_batch.find(name);
  const entry added{highest_version(name), rows != settings_.max_batch.end() ? rows->second : 1};
  return entries_.emplace(name, added).first->second;
}

model_id repository::find(std::string_view name, std::optional<std::string_view> version) {
  entry& common = entry_of(name);
  model_id id{std::string{name}, common.default_version};
  if (version) {
    const std::optional<std::uint64_t> number = parse_version(*version);
    id.version = number.value_or(0);
    if (!number || (!loaded(id) && std::ranges::count(versions(name), *number) == 0))
      throw refusal{status::not_found, "there is no version {}, only '{}'", excerpt(*version),
                    fmt::join(versions(name), "', '")};
  } else if (!loaded(id) && !is_loading(id)) {
    id.version = common.default_version = highest_version(name);
  }
  slots_.try_emplace(id);
  return id;
}

std::shared_ptr<served_model> repository::loaded(const model_id& id) const {
  const auto found = slots_.find(id);
  return found != slots_.end() ? found->second.loaded : nullptr;
}

bool repository::is_loading(const model_id& id) const {
  const auto found = slots_.find(id);
  return found != slots_.end() && found->second.pending && !found->second.pending->ended.is_set();
}

asio::awaitable<std::shared_ptr<served_model>> repository::get(model_id id, time_point deadline) {
  if (entry_of(id.name).unloaded)
    throw refusal{status::not_found, "the model '{}' has been unloaded; load it again first",
                  id.name};
  const slot& own = slots_.at(id);
  if (own.loaded)
    co_return own.loaded;

  const std::shared_ptr<attempt> awaited =
      own.pending && stands(*own.pending, id) ? own.pending : start_attempt(id);
  ++own.counts->waiting;
  const std::shared_ptr<void> counted{nullptr, [&own](void*) { --own.counts->waiting; }};
  co_await awaited->ended.wait(deadline);
  if (awaited->failure)
    throw refusal{*awaited->failure};
  if (!awaited->result)
    throw refusal{status::gateway_timeout, "the deadline passed while the model '{}' was loading",
                  id.name};
  co_return awaited->result;
}

/// Whether it is under way, or its failure is recent and of the files as they are now.
bool repository::stands(const attempt& last, const model_id& id) const {
  return !last.ended.is_set() ||
         (std::chrono::steady_clock::now() < last.ended_at + limits::load_retry_time &&
          last.stamps == folder_->stamps_of(id));
}

asio::awaitable<void> repository::load(std::string name, std::optional<std::size_t> max_batch) {
  entry& common = entry_of(name);
  const model_id id{name, highest_version(name)};
  const slot& own = slots_[id];
  common.unloaded = false;

  // One that is under way may have read older files.
  if (const std::shared_ptr<attempt> earlier = own.pending)
    co_await earlier->ended.wait();
  std::shared_ptr<served_model> result = own.loaded;
  if (folder_ && (!result || own.stamps != folder_->stamps_of(id))) {
    const std::shared_ptr<attempt> awaited = is_loading(id) ? own.pending : start_attempt(id);
    // The new file may be one that cannot be merged as the old one was.
    awaited->max_batch = std::min(awaited->max_batch, max_batch.value_or(awaited->max_batch));
    co_await awaited->ended.wait();
    if (awaited->failure)
      throw refusal{*awaited->failure};
    result = awaited->result;
  }
  if (!result)
    co_return; // The client has gone.

  if (max_batch) {
    check_batchable(result->engine->signature(), *max_batch);
    common.max_batch = result->max_batch = *max_batch;
  }
  if (const std::uint64_t replaced = std::exchange(common.default_version, id.version);
      replaced != id.version)
    drop_session(slots_[{name, replaced}]);
}

void repository::unload(std::string_view name) {
  entry& common = entry_of(name);
  if (!folder_)
    reject("only a server that was started with --models can unload a model");
  common.unloaded = true;
  for (auto& [id, each] : slots_)
    if (id.name == name)
      drop_session(each);
}

std::shared_ptr<repository::attempt> repository::start_attempt(const model_id& id) {
  std::shared_ptr<attempt> started{
      new attempt{folder_->stamps_of(id), entry_of(id.name).max_batch}};
  slots_.at(id).pending = started;
  ++loads_under_way_;
  asio::co_spawn(loop_, run_attempt(id, started), must_succeed);
  return started;
}

asio::awaitable<void> repository::run_attempt(model_id id, std::shared_ptr<attempt> own) {
  slot& target = slots_.at(id);
  try {
    std::unique_ptr<model> engine = co_await loader_.load(folder_->file_of(id), id.name);
    own->result = share(id, std::move(engine), own->max_batch);
    target.pending.reset();
    if (!entry_of(id.name).unloaded) {
      drop_session(target);
      target.loaded = own->result;
      target.stamps = own->stamps;
    }
  } catch (...) {
    const refusal cause = refusal::from(std::current_exception());
    // It is no fault of the request that happened to ask for it.
    const status code = cause.code == status::bad_request ? status::internal_error : cause.code;
    own->failure = refusal{code, "the model '{}' cannot be loaded: {}", id.name, cause.what()};
  }
  own->ended_at = std::chrono::steady_clock::now();
  own->ended.set();
  --loads_under_way_;
}

std::shared_ptr<served_model> repository::share(const model_id& id, std::unique_ptr<model> engine,
                                                std::size_t max_batch) {
  const std::shared_ptr<model_counts>& counts = slots_[id].counts;
  const auto destroy = [&workers = workers_](served_model* unused) {
    asio::post(workers, [last = std::unique_ptr<served_model>{unused}] {});
  };
  std::shared_ptr<served_model> shared{new served_model{id, std::move(engine), counts, max_batch},
                                       destroy};
  check_batchable(shared->engine->signature(), max_batch);
  ++counts->sessions;
  return shared;
}

void repository::drop_session(slot& of) {
  const troupe::region_stats last = weights_of(of.loaded.get());
  of.counts->earlier_loaded_bytes += last.loaded_bytes;
  of.counts->earlier_evictions += last.evictions;
  of.loaded.reset();
}

model_report repository::report(const model_id& id) const {
  model_report made{id};
  if (const auto found = slots_.find(id); found != slots_.end()) {
    const slot& own = found->second;
    made.counts = *own.counts;
    made.weights = weights_of(own.loaded.get());
    made.weights.loaded_bytes += own.counts->earlier_loaded_bytes;
    made.weights.evictions += own.counts->earlier_evictions;
    if (!own.loaded && is_loading(id)) {
      made.state = model_state::loading;
    } else if (!own.loaded && own.pending && stands(*own.pending, id)) {
      made.state = model_state::unavailable;
      made.reason = own.pending->failure->what();
    }
  }
  if (const auto common = entries_.find(id.name);
      common != entries_.end() && common->second.unloaded) {
    made.state = model_state::unavailable;
    made.reason = unloaded_reason;
  }
  return made;
}

std::vector<model_report> repository::reports() const {
  std::vector<model_report> all;
  all.reserve(slots_.size());
  for (const auto& [id, each] : slots_)
    all.push_back(report(id));
  return all;
}

std::vector<model_report> repository::index() const {
  std::set<model_id> ids;
  for (const auto& [id, each] : slots_)
    if (each.loaded)
      ids.insert(id);
  for (const std::string& name : folder_ ? folder_->names() : std::vector<std::string>{})
    for (const std::uint64_t version : versions(name))
      ids.insert({name, version});
  std::vector<model_report> all;
  all.reserve(ids.size());
  for (const model_id& id : ids)
    all.push_back(report(id));
  return all;
}

} // namespace serve
