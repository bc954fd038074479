#include "tools/serve/repository_formats.hpp"

#include "tools/serve/json.hpp"
#include "tools/serve/limits.hpp"
#include "tools/serve/response.hpp"

#include <algorithm>

namespace serve {
namespace {

/// With merging on, Triton's configuration leaves out the first dimension.
json configure(const std::vector<port>& ports, bool merges) {
  json configured = json::array();
  for (const port& each : ports) {
    shape dimensions = each.shape.value_or(shape{dynamic});
    if (merges)
      dimensions.erase(dimensions.begin());
    configured.push_back({{"name", each.name},
                          {"data_type", fmt::format("TYPE_{}", name_of(each.type))},
                          {"dims", dimensions},
                          {"is_shape_tensor", false}});
  }
  return configured;
}

json duration_of(const total_time& total) {
  return {{"count", total.count}, {"ns", total.sum.count()}};
}

json statistics_of(const model_report& model) {
  const model_counts& counts = model.counts;
  const json copying = duration_of({counts.computed.count}); // It counts as computing here.
  const auto last =
      std::chrono::floor<std::chrono::milliseconds>(counts.last_request.time_since_epoch());
  return {{"name", model.id.name},
          {"version", std::to_string(model.id.version)},
          {"last_inference", last.count()},
          {"inference_count", counts.rows},
          {"execution_count", counts.batches},
          {"inference_stats",
           {{"success", duration_of(counts.succeeded)},
            {"fail", duration_of(counts.failed)},
            {"queue", duration_of(counts.queued)},
            {"compute_input", copying},
            {"compute_infer", duration_of(counts.computed)},
            {"compute_output", copying},
            {"cache_hit", duration_of({})},
            {"cache_miss", duration_of({})}}},
          {"batch_stats", json::array()}};
}

json parse_optional(std::string_view body) {
  return body.empty() ? json::object() : parse_outline(body);
}

} // namespace

http_response write_model_config(const served_model& loaded) {
  const signature& model = loaded.engine->signature();
  const bool merges = loaded.max_batch > 1;
  json config{{"name", loaded.id.name},
              {"platform", model.platform},
              {"max_batch_size", merges ? loaded.max_batch : 0},
              {"input", configure(model.inputs, merges)},
              {"output", configure(model.outputs, merges)}};
  if (merges)
    config["dynamic_batching"] = {{"max_queue_delay_microseconds", 0}};
  return write_json(config);
}

http_response write_model_statistics(std::span<const model_report> models) {
  json all = json::array();
  std::ranges::transform(models, std::back_inserter(all), statistics_of);
  return write_json({{"model_stats", all}});
}

http_response write_index(std::span<const model_report> models) {
  constexpr std::array states{"READY", "LOADING", "UNAVAILABLE"};
  json all = json::array();
  for (const model_report& each : models) {
    all.push_back({{"name", each.id.name},
                   {"version", std::to_string(each.id.version)},
                   {"state", states.at(static_cast<std::size_t>(each.state))}});
    if (!each.reason.empty())
      all.back()["reason"] = each.reason;
  }
  return write_json(all);
}

bool read_index_request(std::string_view body) {
  const json root = parse_optional(body);
  const json* ready = find_member(root, "ready", json::value_t::boolean);
  return ready != nullptr && ready->get<bool>();
}

std::optional<std::size_t> read_load_request(std::string_view body) {
  const json root = parse_optional(body);
  const json* parameters = find_member(root, "parameters", json::value_t::object);
  if (parameters == nullptr)
    return std::nullopt;
  for (const auto& each : parameters->items())
    if (each.key().starts_with("file:"))
      reject("a request cannot bring a model's files; put them in the folder");
  const json* text = find_member(*parameters, "config", json::value_t::string);
  if (text == nullptr)
    return std::nullopt;

  const json config = parse_outline(text->get_ref<const std::string&>());
  const json* rows = find_member(config, "max_batch_size", json::value_t::number_unsigned);
  if (rows == nullptr)
    return std::nullopt;
  if (rows->get<std::size_t>() > limits::batch_rows)
    reject("'max_batch_size' may be {} at most", limits::batch_rows);
  return std::max<std::size_t>(rows->get<std::size_t>(), 1);
}

} // namespace serve
