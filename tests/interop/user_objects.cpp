#include "tests/interop/user_objects.hpp"

#include <cuda_runtime_api.h>

#include <memory>
#include <thread>
#include <utility>
#include <vector>

struct CUuserObject_st { // NOLINT(readability-identifier-naming): CUDA's name.
  cudaHostFn_t destroy;
  void* argument;
};

namespace {

std::vector<std::unique_ptr<CUuserObject_st>> retained_by_graph;

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaUserObjectCreate(cudaUserObject_t* made, void* argument, cudaHostFn_t destroy,
                                 unsigned shares, unsigned flags) {
  if (shares != 1 || flags != cudaUserObjectNoDestructorSync)
    return cudaErrorInvalidValue;
  *made = new CUuserObject_st{destroy, argument};
  return cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t, cudaUserObject_t object, unsigned shares,
                                      unsigned flags) {
  if (shares != 1 || flags != cudaGraphUserObjectMove)
    return cudaErrorInvalidValue;
  retained_by_graph.emplace_back(object);
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// On a thread with no device, so that the simulator reports any call from a destructor.
int troupe::testing::release_graphs_user_objects() {
  int count = 0;
  std::thread{[&] {
    for (const auto& each : std::exchange(retained_by_graph, {})) {
      each->destroy(each->argument);
      ++count;
    }
  }}.join();
  return count;
}
