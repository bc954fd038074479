#include "tests/doubles/cuda/tests/fixture.hpp"

#include <cstddef>

namespace troupe::sim {
namespace {

class graphs : public fixture {
protected:
  void SetUp() override {
    start();
    block = allocate(4);
  }

  /// A graph that fills `block` with sevens.
  cudaGraphExec_t filler() {
    begin(first);
    fill(first, block, 4, 7);
    return instantiate(end(first));
  }

  static void launch(cudaGraphExec_t graph, cudaStream_t stream) {
    EXPECT_CUDA(cudaGraphLaunch(graph, stream));
  }

  char* block = nullptr;
};

TEST_F(graphs, captured_work_runs_on_each_replay_and_not_before) {
  int runs = 0;
  auto count = [&] { ++runs; };
  begin(first);
  fill(first, block, 4, 7);
  call_on_host(first, count);
  record(first);
  cudaGraph_t graph = end(first);
  std::size_t nodes = 0;
  EXPECT_CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 2U);
  EXPECT_EQ(download(first, block, 4), bytes(4, 0xCD));

  cudaGraphExec_t executable = nullptr;
  EXPECT_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  launch(executable, second);
  launch(executable, second);
  EXPECT_EQ(download(second, block, 4), bytes(4, 7));
  EXPECT_EQ(runs, 2);
}

TEST_F(graphs, branches_are_ordered_by_their_events) {
  char* target = allocate(4);
  begin(first);
  fill(first, block, 4, 1);
  order(first, second);
  copy(second, target, block, 4);
  order(second, first);
  fill(first, block, 4, 2);
  launch(instantiate(end(first)), first);
  EXPECT_EQ(download(first, target, 4), bytes(4, 1));
}

TEST_F(graphs, reports_a_race_between_branches) {
  begin(first);
  order(first, second);
  fill(first, block, 4);
  fill(second, block, 4);
  expect_report("stream 1 writes .* not ordered after cudaMemsetAsync on stream 0");
}

TEST_F(graphs, reports_a_race_between_a_replay_and_other_work) {
  launch(filler(), first);
  fill(second, block, 4);
  expect_report("not ordered after cudaGraphLaunch on stream 0");
  launch(filler(), first);
  expect_report("cudaGraphLaunch on stream 0 writes .* not ordered after cudaMemsetAsync");
}

TEST_F(graphs, launches_of_one_executable_are_serialized) {
  cudaGraphExec_t graph = filler();
  hold(first);
  launch(graph, first);
  launch(graph, second);
  expect_wait_for_first("cudaStreamSynchronize", [&] { return cudaStreamSynchronize(second); });
}

TEST_F(graphs, reports_a_replay_on_freed_memory) {
  cudaGraphExec_t graph = filler();
  EXPECT_CUDA(cudaFree(block));
  launch(graph, first);
  expect_report("cudaGraphLaunch on stream 0 writes 4 bytes .* freed");
}

TEST_F(graphs, may_be_destroyed_in_flight_but_not_used_afterwards) {
  begin(first);
  fill(first, block, 4, 7);
  cudaGraph_t graph = end(first);
  cudaGraphExec_t executable = instantiate(graph);
  EXPECT_EQ(in_use(0).graphs, 2U);
  EXPECT_CUDA(cudaGraphDestroy(graph));
  hold(first);
  launch(executable, first);
  EXPECT_CUDA(cudaGraphExecDestroy(executable));
  EXPECT_EQ(in_use(0).graphs, 0U);
  release(first);
  EXPECT_EQ(download(first, block, 4), bytes(4, 7));
  expect_refusal(cudaGraphDestroy(graph), cudaErrorInvalidValue, "the graph is destroyed");
  expect_refusal(cudaGraphLaunch(executable, first), cudaErrorInvalidValue,
                 "executable graph is destroyed");
}

TEST_F(graphs, stay_on_their_device_and_out_of_captures) {
  cudaGraphExec_t executable = filler();
  begin(first);
  expect_refusal(cudaGraphLaunch(executable, first), cudaErrorStreamCaptureUnsupported,
                 "launching a graph");
  end(first, cudaErrorStreamCaptureInvalidated);

  begin(first);
  cudaGraph_t graph = end(first);
  EXPECT_CUDA(cudaSetDevice(1));
  expect_refusal(cudaGraphLaunch(executable, make_stream()), cudaErrorInvalidValue,
                 "the graph is on device 0, but stream 2");
  expect_refusal(cudaGraphInstantiate(&executable, graph, 0), cudaErrorInvalidValue,
                 "the graph is on device 0, but device 1");
}

TEST_F(graphs, do_not_list_their_nodes) {
  begin(first);
  cudaGraphNode_t node = nullptr;
  std::size_t count = 1;
  expect_refusal(cudaGraphGetNodes(end(first), &node, &count), cudaErrorNotSupported,
                 "only counts");
}

TEST_F(graphs, an_external_wait_binds_at_each_launch) {
  cudaEvent_t event = record(second);
  expect_refusal(cudaStreamWaitEvent(first, event, cudaEventWaitExternal), cudaErrorIllegalState,
                 "only a capture");
  begin(first);
  EXPECT_CUDA(cudaStreamWaitEvent(first, event, cudaEventWaitExternal));
  fill(first, block, 4);
  cudaGraphExec_t graph = instantiate(end(first));
  fill(second, block, 4);
  EXPECT_CUDA(cudaEventRecord(event, second));
  launch(graph, first);

  begin(second);
  EXPECT_CUDA(cudaEventRecord(event, second));
  expect_refusal(cudaGraphLaunch(graph, first), cudaErrorCapturedEvent, "recorded in a capture");
}

} // namespace
} // namespace troupe::sim
