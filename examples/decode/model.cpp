#include "examples/decode/model.hpp"

#include "examples/decode/input.hpp"
#include "examples/decode/safetensors.hpp"

#include <spdlog/fmt/ranges.h>

namespace decode {
namespace {

dimensions read_config(const std::filesystem::path& path) {
  const auto config = nlohmann::json::parse(open_file(path));
  const nlohmann::json assumed{{"model_type", "gpt2"},
                               {"activation_function", "gelu_new"},
                               {"scale_attn_weights", true},
                               {"scale_attn_by_inverse_layer_idx", false},
                               {"tie_word_embeddings", true}};
  for (const auto& setting : assumed.items())
    if (config.contains(setting.key()) && config[setting.key()] != setting.value())
      refuse("{} must be {}", setting.key(), setting.value().dump());

  const auto count = [&](const char* key) { return whole_number(config.at(key), key, 1, 1 << 20); };
  dimensions size{.layers = count("n_layer"),
                  .heads = count("n_head"),
                  .width = count("n_embd"),
                  .positions = count("n_positions"),
                  .vocabulary = count("vocab_size"),
                  .epsilon = config.value("layer_norm_epsilon", 1e-5F),
                  .end_token = {}};
  if (size.width % size.heads != 0)
    refuse("n_embd must be a multiple of n_head");
  if (const auto end = config.find("eos_token_id"); end != config.end() && !end->is_null())
    size.end_token = whole_number(*end, "eos_token_id", 0, std::numeric_limits<token>::max());
  return size;
}

void load_weights(model& into, const std::filesystem::path& path) {
  const std::map<std::string, tensor_entry> tensors = read_header(path);
  // Checkpoints that were saved with their language-model head have a prefix.
  const std::string prefix = tensors.contains("transformer.wte.weight") ? "transformer." : "";
  const std::size_t width = into.size.width;

  const auto find = [&](const std::string& name, const std::vector<std::size_t>& shape) {
    const auto found = tensors.find(prefix + name);
    if (found == tensors.end())
      refuse("there is no tensor {}{}", prefix, name);
    const tensor_entry& entry = found->second;
    if (entry.type != "F32" || entry.shape != shape)
      refuse("{} is {} {}, not F32 {}", found->first, entry.type, entry.shape, shape);
    const std::size_t bytes = shape[0] * (shape.size() == 2 ? shape[1] : 1) * sizeof(float);
    if (entry.bytes.count != bytes)
      refuse("{} has {} bytes, and its shape needs {}", found->first, entry.bytes.count, bytes);
    return entry.bytes;
  };
  const auto load = [&](const std::string& name, const std::vector<std::size_t>& shape) {
    affine loaded;
    loaded.weight = into.weights.load(path, find(name + ".weight", shape));
    loaded.bias = into.weights.load(path, find(name + ".bias", {shape.back()}));
    return loaded;
  };

  into.positions = into.weights.load(path, find("wpe.weight", {into.size.positions, width}));
  for (std::size_t index = 0; index < into.size.layers; ++index) {
    const std::string h = fmt::format("h.{}.", index);
    into.layers.push_back({load(h + "ln_1", {width}), load(h + "attn.c_attn", {width, 3 * width}),
                           load(h + "attn.c_proj", {width, width}), load(h + "ln_2", {width}),
                           load(h + "mlp.c_fc", {width, 4 * width}),
                           load(h + "mlp.c_proj", {4 * width, width})});
  }
  into.final_norm = load("ln_f", {width});
  const troupe::range table = find("wte.weight", {into.size.vocabulary, width});
  const std::size_t slice = into.size.slice_rows() * width * sizeof(float);
  for (std::size_t at = 0; at < table.count; at += slice)
    into.embeddings.push_back(
        into.weights.load(path, {table.offset + at, std::min(slice, table.count - at)}));
}

} // namespace

model::model(const troupe::device& device, const std::string& name,
             const std::filesystem::path& folder)
    : size(reading(folder / "config.json", [&] { return read_config(folder / "config.json"); })),
      weights(device.make_region(name)) {
  const std::filesystem::path file = folder / "model.safetensors";
  reading(file, [&] { load_weights(*this, file); });
}

} // namespace decode
