#include "tests/doubles/xpu/control.hpp"
#include "tests/model/backend.hpp"

#include <xpu/runtime.h>

#include <stdexcept>

namespace troupe::model {
namespace {

class xpus final : public backend {
public:
  void install(std::uint64_t seed, config& settings) const override {
    cards_ = static_cast<sim::xpu::generation>(seed % 3);
    settings.xpu_library = sim::xpu::install(cards_);
  }

  [[nodiscard]] bool has_streams() const override { return true; }
  [[nodiscard]] bool has_graphs() const override { return false; }
  [[nodiscard]] bool runs_ahead() const override { return cards_ != sim::xpu::generation::kl1; }
  [[nodiscard]] int out_of_memory() const override { return sim::xpu::out_of_memory; }

  void fill(void* stream, void* to, std::uint8_t value, std::size_t bytes) const override {
    sim::xpu::launch_fill(stream, to, value, bytes);
  }

  void copy(void* stream, void* to, const void* from, std::size_t bytes) const override {
    sim::xpu::launch_copy(stream, to, from, bytes);
  }

  void call(void* stream, const std::function<void()>& fn) const override {
    sim::xpu::launch_call(stream, fn);
  }

  void choose(int index) const override { check(xpu_set_device(index)); }

  [[nodiscard]] void* create_stream() const override {
    XPUStream made = nullptr;
    check(xpu_stream_create(&made));
    return made;
  }

  void destroy_stream(void* stream) const override { check(xpu_stream_destroy(stream)); }

private:
  static void check(int result) {
    if (result != 0)
      throw std::runtime_error{"XPU status " + std::to_string(result)};
  }

  mutable sim::xpu::generation cards_{};
};

} // namespace

const backend& xpu_backend() {
  static const xpus only;
  return only;
}

} // namespace troupe::model
