#pragma once

#include "tools/serve/onnx.hpp"
#include "tools/serve/working_set.hpp"

#include <asio/thread_pool.hpp>

#include <filesystem>

namespace serve {

/// Makes sessions, one at a time, on a thread of its own and within the limit. For the event loop's
/// thread.
class loader {
public:
  loader(std::vector<troupe::stream> streams, working_set& room, engine_memory memory)
      : streams_(std::move(streams)), room_(room), memory_(memory) {}

  /// Throws why the file cannot be served, or anything once `cancel` has been called.
  asio::awaitable<std::unique_ptr<model>> load(std::filesystem::path file, std::string name);

  /// Ends the loads under way, and every later one.
  void cancel() { stop_.request_stop(); }

private:
  asio::awaitable<optimised_model> optimise_in_room(const std::filesystem::path& file);
  asio::awaitable<std::unique_ptr<model>> make_session(const optimised_model& source,
                                                       const std::string& name, std::size_t bytes);
  void check_fits(std::size_t bytes) const;

  std::vector<troupe::stream> streams_;
  std::size_t sessions_ = 0;
  working_set& room_;
  engine_memory memory_;
  working_set turn_{1}; ///< Each load claims all of it.
  std::stop_source stop_;
  asio::thread_pool thread_{1};
};

} // namespace serve
