#pragma once

#include "tools/serve/loader.hpp"
#include "tools/serve/model_folder.hpp"
#include "tools/serve/model_report.hpp"
#include "tools/serve/options.hpp"
#include "tools/serve/refusal.hpp"

#include <map>

namespace serve {

/// Knows which models there are, and loads each when it is first wanted. For the event loop's
/// thread. A function that is given a name or a version that is not there throws a `refusal`.
class repository {
public:
  /// Serves `settings.model_folder`, or else `only`. Sessions are destroyed on `workers`.
  repository(const options& settings, std::unique_ptr<model> only, loader& loads,
             asio::any_io_executor loop, asio::thread_pool& workers);

  [[nodiscard]] bool has(std::string_view name) const;

  /// With no version, the one that is serving or loading as the default, or else the highest.
  model_id find(std::string_view name, std::optional<std::string_view> version);

  [[nodiscard]] std::vector<std::uint64_t> versions(std::string_view name) const;

  /// Null if it has no session now.
  [[nodiscard]] std::shared_ptr<served_model> loaded(const model_id& id) const;

  /// Waits for its session. Throws a `refusal` if it was unloaded or cannot be loaded, at the
  /// deadline, or when the coroutine is cancelled. A load goes on without its waiters.
  asio::awaitable<std::shared_ptr<served_model>> get(model_id id, time_point deadline);

  /// Loads the highest version, unless that is loaded and its files have not changed. What was
  /// serving goes on until this succeeds.
  asio::awaitable<void> load(std::string name, std::optional<std::size_t> max_batch);

  /// Refuses the model's requests until `load`. Those under way keep their session.
  void unload(std::string_view name);

  /// For an `id` that `find` gave.
  [[nodiscard]] model_counts& counts(const model_id& id) { return *slots_.at(id).counts; }
  [[nodiscard]] model_report report(const model_id& id) const;

  /// The models that have been wanted.
  [[nodiscard]] std::vector<model_report> reports() const;

  /// The models that are loaded, or are in the folder now.
  [[nodiscard]] std::vector<model_report> index() const;

  [[nodiscard]] bool is_loading() const { return loads_under_way_ != 0; }

private:
  /// One try at making a session.
  struct attempt {
    file_stamps stamps;
    std::size_t max_batch = 1;
    event ended{};
    time_point ended_at{};
    std::shared_ptr<served_model> result{};
    std::optional<refusal> failure{};
  };

  /// One version of a model.
  struct slot {
    std::shared_ptr<model_counts> counts = std::make_shared<model_counts>();
    std::shared_ptr<served_model> loaded;
    file_stamps stamps;               ///< Of the files that `loaded` was made from.
    std::shared_ptr<attempt> pending; ///< Under way, or the last one if that failed.
  };

  /// What all the versions of a model have in common.
  struct entry {
    std::uint64_t default_version = 1;
    std::size_t max_batch = 1;
    bool unloaded = false;
  };

  entry& entry_of(std::string_view name);
  [[nodiscard]] std::uint64_t highest_version(std::string_view name) const;
  [[nodiscard]] bool is_loading(const model_id& id) const;
  [[nodiscard]] bool stands(const attempt& last, const model_id& id) const;
  std::shared_ptr<attempt> start_attempt(const model_id& id);
  asio::awaitable<void> run_attempt(model_id id, std::shared_ptr<attempt> own);
  std::shared_ptr<served_model> share(const model_id& id, std::unique_ptr<model> engine,
                                      std::size_t max_batch);
  static void drop_session(slot& of);

  const options& settings_;
  std::optional<model_folder> folder_;
  loader& loader_;
  asio::any_io_executor loop_;
  asio::thread_pool& workers_;
  std::map<std::string, entry, std::less<>> entries_;
  std::map<model_id, slot> slots_; ///< Neither map ever loses an element.
  std::size_t loads_under_way_ = 0;
};

} // namespace serve
