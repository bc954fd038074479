// What dlpack_test.py calls through ctypes: one buffer of floats on the CPU, and work on it.

#include "tests/support/gate.hpp"
#include "troupe/dlpack.hpp"
#include "troupe/runtime.hpp"

#include <numeric>

namespace {

using namespace troupe;

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
using newest_tensor = DLManagedTensorVersioned;
#else
using newest_tensor = DLManagedTensor;
#endif

/// Not a global: the runtime's threads would wait for the `dlopen` that was waiting for them.
runtime& the_runtime() {
  static runtime only;
  return only;
}

const stream& work() {
  static const stream only = the_runtime().device("cpu").make_stream();
  return only;
}

std::shared_ptr<buffer> current;
dlpack::layout form;
testing::gate held;
std::string last_error;

template <class Managed>
void* lend(bool read_only) {
  return read_only ? dlpack::export_tensor<Managed>(std::shared_ptr<const buffer>{current}, form)
                   : dlpack::export_tensor<Managed>(current, form);
}

} // namespace

extern "C" {

bool has_versions() {
  return !std::is_same_v<newest_tensor, DLManagedTensor>;
}

/// Queues the work of making a matrix that counts from zero.
void make(int rows, int columns) {
  form = {{kDLFloat, 32, 1}, {rows, columns}};
  current = std::make_shared<buffer>(
      work().allocate(sizeof(float) * static_cast<std::size_t>(rows * columns)));
  work().submit([](task&, view<float> all) { std::iota(all.begin(), all.end(), 0.F); },
                overwrite<float>(*current));
}

void* export_current(bool versioned, bool read_only) {
  return versioned ? lend<newest_tensor>(read_only) : lend<DLManagedTensor>(read_only);
}

/// Returns whether it is read-only, or -1.
int import_current(void* given, bool versioned) {
  try {
    dlpack::tensor made = versioned
                              ? dlpack::import_tensor(static_cast<newest_tensor*>(given), work())
                              : dlpack::import_tensor(static_cast<DLManagedTensor*>(given), work());
    current = std::make_shared<buffer>(std::move(made.buffer));
    form = made.layout;
    return made.read_only ? 1 : 0;
  } catch (const error& why) {
    last_error = why.what();
    return -1;
  }
}

const char* error_text() {
  return last_error.c_str();
}

bool queue_doubling() try {
  work().submit(
      [](task&, view<float> all) {
        for (float& each : all)
          each *= 2;
      },
      write<float>(*current));
  return true;
} catch (const error& why) {
  last_error = why.what();
  return false;
}

float sum() {
  const std::vector<float> all = work().download<float>(*current).get();
  return std::accumulate(all.begin(), all.end(), 0.F);
}

void hold() {
  held = {};
  work().submit([until = held](task&) { until.wait(); });
}

void release() {
  held.open();
}

void* address() {
  return current->data();
}

void drop() {
  current.reset();
}

std::size_t live_bytes() {
  work().sync().get();
  work().device().trim().get();
  return work().device().stats().live_bytes;
}
}
