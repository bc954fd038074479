#include "tools/serve/loader.hpp"

#include "tools/serve/refusal.hpp"
#include "tools/serve/workers.hpp"
#include "troupe/asio.hpp"

namespace serve {

asio::awaitable<std::unique_ptr<model>> loader::load(std::filesystem::path file, std::string name) {
  working_set::claim turn{turn_, 1};
  co_await turn.wait(stop_.get_token());
  const optimised_model source = co_await optimise_in_room(file);
  const std::size_t weight_bytes = source.weights.size();
  check_fits(weight_bytes);

  // Repacking holds one weight twice, and may pad it. If that takes more than an eighth, idle
  // models give way, and failing that the load waits to have the device to itself.
  const std::size_t first_try = std::min(weight_bytes + weight_bytes / 8, room_.capacity());
  for (std::size_t bytes = first_try;; bytes = room_.capacity()) {
    try {
      std::unique_ptr<model> loaded = co_await make_session(source, name, bytes);
      check_fits(loaded->weights().evictable_bytes);
      co_return loaded;
    } catch (const troupe::error& failure) {
      if (!shortage_behind(failure))
        throw;
      if (bytes == room_.capacity())
        throw refusal{status::insufficient_storage,
                      "its weights take {}, and repacking them takes more than the limit of {}",
                      troupe::format_bytes(weight_bytes), troupe::format_bytes(room_.capacity())};
    }
  }
}

/// The optimiser is another process, whose memory troupe cannot count. So pages that nobody
/// touches stand for it, as many as the model is about to take anyway.
asio::awaitable<optimised_model> loader::optimise_in_room(const std::filesystem::path& file) {
  const std::stop_token stop = stop_.get_token();
  const std::size_t bytes = co_await offload(thread_, [&] { return stored_bytes(file); });
  check_fits(bytes);
  working_set::claim room{room_, bytes};
  co_await room.wait(stop);
  troupe::sparse_buffer set_aside;
  if (memory_ == engine_memory::troupe && streams_.front().device().place().on_host() &&
      bytes != 0) {
    set_aside = streams_.front().allocate_sparse(bytes);
    troupe::future<void> done = set_aside.commit({{.offset = 0, .count = bytes}}, {.stop = &stop});
    co_await troupe::async(std::move(done), asio::use_awaitable);
  }
  co_return co_await offload(
      thread_, [&] { return optimise(file, streams_.front().device().place(), stop); });
}

asio::awaitable<std::unique_ptr<model>>
loader::make_session(const optimised_model& source, const std::string& name, std::size_t bytes) {
  working_set::claim room{room_, bytes};
  co_await room.wait(stop_.get_token());
  const onnx_options wanted{.name = name,
                            .stream = streams_[sessions_++ % streams_.size()],
                            .memory = memory_,
                            .evictable = true,
                            .stop = stop_.get_token()};
  co_return co_await offload(thread_, [&] { return load_onnx(source, wanted); });
}

void loader::check_fits(std::size_t bytes) const {
  if (room_.most_reserved_beside(bytes) == 0)
    throw refusal{status::insufficient_storage,
                  "it takes {}, and {} more to run, so it can never fit the limit of {}",
                  troupe::format_bytes(bytes), troupe::format_bytes(room_.footprint_of(1)),
                  troupe::format_bytes(room_.capacity())};
}

} // namespace serve
