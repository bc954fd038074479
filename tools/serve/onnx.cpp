#include "tools/serve/onnx.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/onnx_allocator.hpp"
#include "tools/serve/onnx_guards.hpp"
#include "tools/serve/refusal.hpp"
#include "tools/serve/temporary_folder.hpp"

#include <malloc.h>

#include <algorithm>
#include <stop_token>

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

/// Has the engine fuse and inline the model's nodes, and save the result. The weights go into a
/// file beside it, which leaves a small graph to rewrite.
void save_optimised(const Ort::Env& environment, const std::string& file,
                    const std::filesystem::path& to) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.DisableCpuMemArena();
  options.SetOptimizedModelFilePath(to.c_str());
  options.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
  options.AddConfigEntry("session.disable_prepacking", "1");
  const Ort::Session discarded{environment, file.c_str(), options};
}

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
  onnx_model(const std::string& file, const troupe::device& cpu, engine_memory source)
      : allocator_(cpu) {
    const temporary_folder scratch;
    const std::filesystem::path guarded = scratch.path() / "model.onnx";
    save_optimised(environment_, file, guarded);
    guards_.insert(guarded);

    // The engine works on the task's thread alone, so all that it allocates is the task's.
    // More streams are what use more cores.
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    options.Add(guards_.domain());
    // With a pattern it would plan, and keep the plan of, one large block for each shape.
    options.DisableMemPattern();
    if (source == engine_memory::troupe) {
      environment_.RegisterAllocator(&allocator_);
      options.AddConfigEntry("session.use_env_allocators", "1");
    }

    session_ = Ort::Session{environment_, guarded.c_str(), options};
    inputs_allocator_ = Ort::Allocator{session_, allocator_.Info(&allocator_)};
    for (const std::string& name : session_.GetInputNames())
      signature_.inputs.push_back(
          port_of(name, session_.GetInputTypeInfo(signature_.inputs.size())));
    for (const std::string& name : session_.GetOutputNames())
      signature_.outputs.push_back(
          port_of(name, session_.GetOutputTypeInfo(signature_.outputs.size())));
  }

  const serve::signature& signature() const override { return signature_; }

  launch start(const troupe::stream& on, const troupe::task_options& terms,
               std::shared_ptr<const tensors> inputs) override {
    const auto outputs = std::make_shared<tensors>();
    const std::stop_token stop = terms.stop != nullptr ? *terms.stop : std::stop_token{};
    const troupe::mark done = on.submit(terms, [=, this](troupe::task&) {
      try {
        *outputs = run(*inputs, stop);
      } catch (const Ort::Exception& why) {
        onnx_allocator::rethrow_shortage();
        reject("the model cannot run on these inputs: {}", why.what());
      }
    });
    return {done.sync(), [outputs] { return std::move(*outputs); }};
  }

private:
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

  onnx_allocator allocator_;
  guards guards_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL}; // Its errors go to the clients instead.
  Ort::Session session_{nullptr};
  Ort::Allocator inputs_allocator_{nullptr};
  serve::signature signature_{.platform = "onnxruntime_onnx", .inputs = {}, .outputs = {}};
};

} // namespace

std::unique_ptr<model> load_onnx(const std::string& file, const troupe::device& cpu,
                                 engine_memory source) {
  if (cpu.place().kind != troupe::device_kind::cpu)
    throw std::runtime_error{"--model runs on the CPU only"};
  auto loaded = std::make_unique<onnx_model>(file, cpu, source);
#ifdef __GLIBC__
  malloc_trim(0); // Parsing the file has left about its size in malloc's free lists.
#endif
  return loaded;
}

} // namespace serve
