#pragma once

// The engine maps a file of weights into memory itself, where no allocator sees it. So the weights
// are taken out of the graph, and handed to the session as tensors that it owns. It frees each of
// those as soon as it has repacked it.

#include <onnx/onnx_pb.h>
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <stop_token>
#include <vector>

namespace serve {

/// The size of the weights that a model keeps in other files. Of a broken one, it counts what it
/// can read.
std::size_t external_bytes(const std::filesystem::path& file);

/// Whether a graph or a subgraph has a constant of strings.
bool has_strings(const onnx::GraphProto& graph);

/// Turns those weights into inputs of the main graph, after its own, and gives them.
std::vector<onnx::TensorProto> extract_weights(onnx::ModelProto& model);

/// Reads them from `file` into memory from `allocator`, and makes them constants of a model
/// editor's session, which then has just its first `input_count` inputs.
void give_weights(Ort::Session& session, std::size_t input_count,
                  const std::vector<onnx::TensorProto>& weights, const std::filesystem::path& file,
                  OrtAllocator* allocator, const std::stop_token& stop);

} // namespace serve
