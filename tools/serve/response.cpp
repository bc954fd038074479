#include "tools/serve/response.hpp"

#include "tools/serve/json.hpp"

#include <cmath>
#include <iterator>
#include <limits>

namespace serve {
namespace {

/// A client's text may be cut short, or may never have been UTF-8.
std::string text_of(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

http_response json_response(std::string text, status code = status::ok) {
  return {code, std::move(text), {{"Content-Type", "application/json"}}};
}

json describe(const port& each, const shape& dimensions) {
  return {{"name", each.name}, {"datatype", name_of(each.type)}, {"shape", dimensions}};
}

json describe(const std::vector<port>& ports) {
  json described = json::array();
  for (const port& each : ports)
    described.push_back(describe(each, each.shape.value_or(shape{dynamic})));
  return described;
}

/// Writes `object`, but leaves it open at the start of one more member, which is an array.
void open_array(std::string& text, const json& object, std::string_view name) {
  text += text_of(object);
  text.pop_back();
  text += fmt::format(",\"{}\":[", name);
}

void close_array(std::string& text) {
  if (text.back() == ',')
    text.pop_back();
  text += "]}";
}

/// Straight to text: as JSON values, a large output would take several times the time and memory.
void append_data(std::string& text, const tensor& output, std::string_view name) {
  with_element(output.type, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, half>) {
      reject("output '{}' is {}, so ask for it as binary data", name, name_of(output.type));
    } else {
      for (const T value : output.as<T>()) {
        if (!std::isfinite(value))
          reject("output '{}' holds {}, which JSON cannot, so ask for it as binary data", name,
                 value);
        fmt::format_to(std::back_inserter(text), "{},", value);
      }
    }
  });
}

/// The longest text of a value, with its comma.
std::size_t most_characters(datatype type) {
  return with_element(type, []<class T>(T) -> std::size_t {
    if constexpr (std::is_same_v<T, double>)
      return sizeof "-1.7976931348623157e+308";
    else if constexpr (std::is_same_v<T, float>)
      return sizeof "-1234567800000000";
    else if constexpr (std::is_same_v<T, bool>)
      return sizeof "false";
    else
      return std::numeric_limits<T>::digits10 + 3; // One more digit, a sign and the comma.
  });
}

} // namespace

http_response write_json(const json& body, status code) {
  return json_response(text_of(body), code);
}

http_response write_liveness() {
  return write_json({{"live", true}});
}

http_response write_readiness(bool ready, std::optional<std::string_view> model_name) {
  json body{{"ready", ready}};
  if (model_name)
    body["name"] = *model_name;
  return write_json(body, ready ? status::ok : status::bad_request);
}

http_response write_server_metadata() {
  return write_json({{"name", "troupe-serve"},
                     {"version", SERVE_VERSION},
                     {"extensions", json::array({"binary_tensor_data", "model_configuration",
                                                 "model_repository", "statistics"})}});
}

http_response write_model_metadata(const served_model& loaded,
                                   std::span<const std::uint64_t> versions) {
  json texts = json::array();
  for (const std::uint64_t each : versions)
    texts.push_back(std::to_string(each));
  const signature& model = loaded.engine->signature();
  return write_json({{"name", loaded.id.name},
                     {"versions", texts},
                     {"platform", model.platform},
                     {"inputs", describe(model.inputs)},
                     {"outputs", describe(model.outputs)}});
}

std::size_t most_bytes(const signature& model, const inference& request, const tensors& outputs) {
  constexpr std::size_t members_bytes = 1024;
  constexpr std::size_t escape_bytes = sizeof "\\u0000";
  std::size_t bytes = members_bytes + (request.id ? request.id->size() * escape_bytes : 0);
  for (const wanted_output& wanted : request.outputs) {
    const tensor& output = outputs[wanted.index];
    bytes += members_bytes + model.outputs[wanted.index].name.size() * escape_bytes;
    bytes += wanted.binary
                 ? output.data.size()
                 : output.data.size() / size_of(output.type) * most_characters(output.type);
  }
  return bytes;
}

http_response write_inference(const model_id& id, const signature& model, const inference& request,
                              const tensors& outputs) {
  json head{{"model_name", id.name}, {"model_version", std::to_string(id.version)}};
  if (request.id)
    head["id"] = *request.id;

  std::string body;
  body.reserve(most_bytes(model, request, outputs)); // To grow would take it twice over.
  std::vector<const tensor*> binary;
  open_array(body, head, "outputs");
  for (const wanted_output& wanted : request.outputs) {
    const tensor& output = outputs[wanted.index];
    json described = describe(model.outputs[wanted.index], output.shape);
    if (wanted.binary) {
      described["parameters"]["binary_data_size"] = output.data.size();
      body += text_of(described);
      binary.push_back(&output);
    } else {
      open_array(body, described, "data");
      append_data(body, output, model.outputs[wanted.index].name);
      close_array(body);
    }
    body += ',';
  }
  close_array(body);
  if (binary.empty())
    return json_response(std::move(body));

  const std::size_t json_bytes = body.size();
  for (const tensor* output : binary)
    body.append(output->as<char>().data(), output->data.size());
  return {status::ok,
          std::move(body),
          {{"Content-Type", "application/octet-stream"},
           {json_length_header, std::to_string(json_bytes)}}};
}

http_response write_numbers(std::span<const std::pair<const char*, std::size_t>> named) {
  json object;
  for (const auto& [name, number] : named)
    object[name] = number;
  return write_json(object);
}

http_response write_refusal(const refusal& why) {
  http_response response = write_json({{"error", why.what()}}, why.code);
  if (why.code == status::too_many_requests || why.code == status::unavailable)
    response.headers.emplace_back("Retry-After", "1");
  return response;
}

} // namespace serve
