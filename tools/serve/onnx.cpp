#include "tools/serve/onnx.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/onnx_allocator.hpp"
#include "tools/serve/onnx_cuda.hpp"
#include "tools/serve/onnx_guards.hpp"
#include "tools/serve/onnx_weights.hpp"
#include "tools/serve/refusal.hpp"

#include <malloc.h>

#include <algorithm>
#include <fstream>

namespace serve {
namespace {

port port_of(const std::string& name, const Ort::TypeInfo& info) {
  if (info.GetONNXType() == ONNX_TYPE_TENSOR) {
    const auto facts = info.GetTensorTypeAndShapeInfo();
    if (const auto type = datatype_of(facts.GetElementType()))
      return {name, *type, facts.HasShape() ? std::optional{facts.GetShape()} : std::nullopt};
  }
  throw std::runtime_error{excerpt(name) + " is not a tensor of a type that this server carries"};
}

std::vector<const char*> names_of(const std::vector<port>& ports) {
  std::vector<const char*> names(ports.size());
  std::ranges::transform(ports, names.begin(), [](const port& each) { return each.name.c_str(); });
  return names;
}

onnx::ModelProto read_graph(const temporary_file& file) {
  onnx::ModelProto graph;
  if (std::ifstream in{file.path(), std::ios::binary}; !graph.ParseFromIstream(&in))
    throw std::runtime_error{"cannot read the optimised graph; TMPDIR may have no room for it"};
  return graph;
}

/// A session keeps the allocators that the environment has while it is made, so each can have its
/// own.
class lent_allocator {
public:
  lent_allocator(Ort::Env& environment, OrtAllocator& lent)
      : environment_(environment), lent_(lent) {
    environment_.RegisterAllocator(&lent_);
  }

  lent_allocator(const lent_allocator&) = delete;
  lent_allocator& operator=(const lent_allocator&) = delete;

  ~lent_allocator() {
    const Ort::Status ignored{Ort::GetApi().UnregisterAllocator(environment_, lent_.Info(&lent_))};
  }

private:
  Ort::Env& environment_;
  OrtAllocator& lent_;
};

/// Outputs are copied out of the tenant's budget, so they are bounded before that.
void check_size(const std::vector<Ort::Value>& outputs) {
  std::size_t bytes = 0;
  for (const Ort::Value& each : outputs)
    bytes += each.GetTensorSizeInBytes();
  if (bytes > limits::answer_bytes)
    throw refusal{status::content_too_large, "the model's outputs take {}, and the most is {}",
                  troupe::format_bytes(bytes), troupe::format_bytes(limits::answer_bytes)};
}

class onnx_model final : public model {
public:
  onnx_model(const optimised_model& source, const onnx_options& wanted) {
    const troupe::device device = wanted.stream.device();
    if (!device.place().on_host())
      gpu_stream_ = wanted.stream;
    if (wanted.memory == engine_memory::own_arena) {
      make_session(source, wanted.stop, Ort::AllocatorWithDefaultOptions{});
      return;
    }
    // The budget bounds nothing. It counts the pages, where the region counts what was asked for.
    const troupe::budget pages = device.make_budget(wanted.name, device.stats().limit_bytes);
    weights_.region = device.make_region(wanted.name, {.budget = &pages});
    held_ = weights_.region.hold(troupe::access_mode::read).get();
    allocator_.emplace(wanted.stream, weights_.region);
    try {
      const lent_allocator lent{environment_, *allocator_};
      if (gpu_stream_) {
        // The weights are read into host memory, and the engine moves those that the GPU needs.
        const lent_allocator lent_on_host{environment_, host_allocator_.emplace()};
        make_session(source, wanted.stop, &*host_allocator_);
        host_allocator_->finish_loading();
      } else {
        make_session(source, wanted.stop, &*allocator_);
      }
    } catch (const Ort::Exception&) {
      onnx_shortage::rethrow();
      throw;
    }
    allocator_->finish_loading();
    if (wanted.evictable) {
      weights_.region.restore().get(); // The device actor has charged the pages by then.
      weights_.evictable_bytes = pages.stats().used_bytes;
      held_ = {};
    }
  }

  ~onnx_model() override {
    if (gpu_stream_)
      select_gpu(gpu_stream_.device().place());
    // Strings are the only tensors that the engine reads in order to free them.
    if (has_strings_ && weights_.evictable_bytes != 0) {
      try {
        held_ = weights_.region.hold().get();
      } catch (const troupe::error&) {
        session_.release();
      }
    }
  }

  const serve::signature& signature() const override { return signature_; }

  launch start(const troupe::stream& on, const troupe::task_options& terms,
               std::shared_ptr<const tensors> inputs) override {
    const auto outputs = std::make_shared<tensors>();
    const std::stop_token stop = terms.stop != nullptr ? *terms.stop : std::stop_token{};
    const auto task = [=, this](troupe::task&) {
      try {
        *outputs = run(*inputs, stop);
      } catch (const Ort::Exception& why) {
        onnx_shortage::rethrow();
        reject("the model cannot run on these inputs: {}", why.what());
      }
    };
    std::vector<troupe::access> declared;
    if (weights_.evictable_bytes != 0)
      declared.push_back(troupe::read(weights_.region));
    const troupe::mark done = (gpu_stream_ ? gpu_stream_ : on).submit(terms, task, declared);
    return {done.sync(), [outputs] { return std::move(*outputs); }};
  }

private:
  void make_session(const optimised_model& source, const std::stop_token& stop,
                    OrtAllocator* for_weights) {
    onnx::ModelProto graph = read_graph(source.graph);
    guards_.insert(graph, static_cast<bool>(gpu_stream_));
    const std::vector<onnx::TensorProto> weights = extract_weights(graph);
    has_strings_ = has_strings(graph.graph());

    // The engine works on the task's thread alone, so all that it allocates is the task's.
    // More streams are what use more cores.
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    options.Add(guards_.domain());
    // With a pattern it would plan, and keep the plan of, one large block for each shape.
    options.DisableMemPattern();
    if (allocator_)
      options.AddConfigEntry("session.use_env_allocators", "1");
    if (gpu_stream_)
      use_cuda_provider(options, gpu_stream_);
    const std::stop_callback interrupt{stop, [&] { options.SetLoadCancellationFlag(true); }};

    const std::string bytes = graph.SerializeAsString();
    session_ =
        Ort::Session::CreateModelEditorSession(environment_, bytes.data(), bytes.size(), options);
    std::vector<std::string> inputs = session_.GetInputNames();
    inputs.resize(inputs.size() - weights.size());
    for (const std::string& name : inputs)
      signature_.inputs.push_back(
          port_of(name, session_.GetInputTypeInfo(signature_.inputs.size())));
    for (const std::string& name : session_.GetOutputNames())
      signature_.outputs.push_back(
          port_of(name, session_.GetOutputTypeInfo(signature_.outputs.size())));

    give_weights(session_, inputs.size(), weights, source.weights.path(), for_weights, stop);
    Ort::ThrowOnError(
        Ort::GetModelEditorApi().FinalizeModelEditorSession(session_, options, nullptr));
    inputs_allocator_ =
        Ort::Allocator{session_, Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault)};
  }

  tensors run(const tensors& inputs, const std::stop_token& stop) {
    Ort::RunOptions options;
    const std::stop_callback interrupt{stop, [&] { options.SetTerminate(); }};

    // Kernels count on the alignment and the padding of the engine's blocks, so these are copied.
    std::vector<Ort::Value> copies;
    copies.reserve(inputs.size());
    for (const tensor& each : inputs) {
      copies.push_back(Ort::Value::CreateTensor(inputs_allocator_, each.shape.data(),
                                                each.shape.size(),
                                                onnx_types[static_cast<std::size_t>(each.type)]));
      std::ranges::copy(each.data,
                        static_cast<std::byte*>(copies.back().GetTensorMutableRawData()));
    }

    const std::vector<Ort::Value> results =
        session_.Run(options, names_of(signature_.inputs).data(), copies.data(), copies.size(),
                     names_of(signature_.outputs).data(), signature_.outputs.size());
    check_size(results);
    tensors outputs;
    for (const Ort::Value& made : results) {
      const auto* bytes = static_cast<const std::byte*>(made.GetTensorRawData());
      outputs.push_back({signature_.outputs[outputs.size()].type,
                         made.GetTensorTypeAndShapeInfo().GetShape(),
                         {bytes, bytes + made.GetTensorSizeInBytes()}});
    }
    return outputs;
  }

  troupe::stream gpu_stream_; ///< The one that the session is bound to. Empty on the CPU.
  troupe::residency held_;
  std::optional<onnx_allocator> allocator_;
  std::optional<host_allocator> host_allocator_;
  bool has_strings_ = false;
  guards guards_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL}; // Its errors go to the clients instead.
  Ort::Session session_{nullptr};
  Ort::Allocator inputs_allocator_{nullptr};
  serve::signature signature_{.platform = "onnxruntime_onnx", .inputs = {}, .outputs = {}};
};

} // namespace

void check_onnx_runs_on(troupe::place where) try {
  if (where.kind == troupe::device_kind::cuda)
    check_cuda_provider(where);
  else if (where.kind != troupe::device_kind::cpu)
    throw std::runtime_error{"they run on the CPU and on CUDA only"};
} catch (const std::runtime_error& why) {
  throw std::runtime_error{
      fmt::format("cannot run ONNX models on {}: {}", to_string(where), why.what())};
}

std::unique_ptr<model> load_onnx(const optimised_model& source, const onnx_options& wanted) {
  auto loaded = std::make_unique<onnx_model>(source, wanted);
#ifdef __GLIBC__
  malloc_trim(0); // Rewriting the graph has left several copies of it in malloc's free lists.
#endif
  return loaded;
}

} // namespace serve
