// Two tasks write one variable with nothing to order them.

#include "troupe/troupe.hpp"

#include <atomic>
#include <thread>

int unguarded = 0;

int main() {
  const troupe::runtime rt;
  std::atomic<int> turn{0}; // Relaxed, so that it orders the writes in time and in no other way.
  for (const int own : {0, 1}) {
    rt.device().make_stream().submit([&, own](troupe::task&) {
      while (turn.load(std::memory_order_relaxed) != own + 1)
        std::this_thread::yield();
      unguarded = own;
      turn.store(own + 2, std::memory_order_relaxed);
      while (turn.load(std::memory_order_relaxed) != 3)
        std::this_thread::yield();
    });
  }
  turn.store(1, std::memory_order_relaxed);
  rt.device().sync().get();
}
