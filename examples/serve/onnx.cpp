#include "examples/serve/onnx.hpp"

#include "examples/serve/onnx_allocator.hpp"
#include "examples/serve/refusal.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <stop_token>

namespace serve {
namespace {

/// In the order of `datatype`.
constexpr std::array onnx_types{
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE};

port port_of(const std::string& name, const Ort::TypeInfo& info) {
  if (info.GetONNXType() == ONNX_TYPE_TENSOR) {
    const auto facts = info.GetTensorTypeAndShapeInfo();
    const auto found = std::ranges::find(onnx_types, facts.GetElementType());
    if (found != onnx_types.end())
      return {name, static_cast<datatype>(found - onnx_types.begin()),
              facts.HasShape() ? std::optional{facts.GetShape()} : std::nullopt};
  }
  throw std::runtime_error{excerpt(name) + " is not a tensor of a type that this server carries"};
}

std::vector<const char*> names_of(const std::vector<port>& ports) {
  std::vector<const char*> names(ports.size());
  std::ranges::transform(ports, names.begin(), [](const port& each) { return each.name.c_str(); });
  return names;
}

class onnx_model final : public model {
public:
  onnx_model(const std::string& file, const troupe::device& cpu, engine_memory source)
      : allocator_(cpu) {
    // The engine works on the task's thread alone, so all that it allocates is the task's.
    // More streams are what use more cores.
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    // With a pattern it would plan, and keep the plan of, one large block for each shape.
    options.DisableMemPattern();
    if (source == engine_memory::troupe) {
      environment_.RegisterAllocator(&allocator_);
      options.AddConfigEntry("session.use_env_allocators", "1");
    }

    session_ = Ort::Session{environment_, file.c_str(), options};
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

    std::vector<Ort::Value> lent;
    lent.reserve(inputs.size());
    for (const tensor& each : inputs)
      lent.push_back(Ort::Value::CreateTensor(
          allocator_.Info(&allocator_), const_cast<std::byte*>(each.data.data()), each.data.size(),
          each.shape.data(), each.shape.size(), onnx_types[static_cast<std::size_t>(each.type)]));

    tensors outputs;
    for (const Ort::Value& made :
         session_.Run(options, names_of(signature_.inputs).data(), lent.data(), lent.size(),
                      names_of(signature_.outputs).data(), signature_.outputs.size())) {
      const auto* bytes = static_cast<const std::byte*>(made.GetTensorRawData());
      outputs.push_back({signature_.outputs[outputs.size()].type,
                         made.GetTensorTypeAndShapeInfo().GetShape(),
                         {bytes, bytes + made.GetTensorSizeInBytes()}});
    }
    return outputs;
  }

  onnx_allocator allocator_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL}; // Its errors go to the clients instead.
  Ort::Session session_{nullptr};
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
