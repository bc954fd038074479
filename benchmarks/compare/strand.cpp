// What a command is measured against: a post to an Asio strand that another thread runs.

#include "benchmarks/compare/cases.hpp"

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

double submit_ns(const settings& given) {
  worker one;
  return ns_per_part(
             given.length, [&] { one.post_batch(); }, [&] { one.sync(); }) /
         batch;
}

double completion_us(const settings& given) {
  worker one;
  return ns_per_pass(given.length, [&] { one.sync(); }) / 1000;
}

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  return run(count, words,
             {single("submit_ns", submit_ns), single("completion_us", completion_us)});
}
