// What stands for the other onnx files in a build without ONNX Runtime.

#include "tools/serve/onnx.hpp"

#include <stdexcept>

namespace serve {
namespace {

[[noreturn]] void refuse_onnx() {
  throw std::runtime_error{"this build has no ONNX Runtime; docs/serve.md says how to add it"};
}

} // namespace

void check_onnx_runs_on(troupe::place) {
  refuse_onnx();
}

std::size_t stored_bytes(const std::filesystem::path&) {
  refuse_onnx();
}

optimised_model optimise(const std::filesystem::path&, troupe::place, const std::stop_token&) {
  refuse_onnx();
}

int run_optimiser(std::span<const char* const>) {
  refuse_onnx();
}

std::unique_ptr<model> load_onnx(const optimised_model&, const onnx_options&) {
  refuse_onnx();
}

} // namespace serve
