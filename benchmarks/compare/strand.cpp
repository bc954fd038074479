// What a command is measured against: a post to an Asio strand that another thread runs.

#include "benchmarks/compare/cases/churn.hpp"

#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_future.hpp>

namespace contest {
namespace {

struct worker {
  void post_batch() {
    for (std::size_t index = 0; index < batch; ++index)
      asio::post(strand, [this] { ++done; });
  }

  void sync() { asio::post(strand, asio::use_future).get(); }

  std::size_t done = 0;
  asio::thread_pool pool{1};
  asio::strand<asio::thread_pool::executor_type> strand{pool.get_executor()};
};

figures submit(const settings& given) {
  worker one;
  const auto post_batch = [&] { one.post_batch(); };
  return timed(given.name, cost_of_part(given.length, post_batch, [&] { one.sync(); }) / batch);
}

figures completion(const settings& given) {
  worker one;
  return timed_in_us(given.name, cost_of(given.length, [&] { one.sync(); }));
}

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  return run(count, words, {{"submit", {submit}}, {"completion", {completion}}});
}
