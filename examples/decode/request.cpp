#include "examples/decode/request.hpp"

#include "examples/decode/input.hpp"

#include <set>

namespace decode {
namespace {

template <class Map>
std::string known_name(const nlohmann::json& given, const char* key, const Map& known) {
  const nlohmann::json& value = given.at(key);
  std::string name = reading(key, [&] { return value.get<std::string>(); });
  if (!known.contains(name))
    refuse("there is no {0} \"{1}\": add it with --{0}", key, name);
  return name;
}

request read_request(const nlohmann::json& given, const model_map& models,
                     const tenant_map& tenants) {
  if (!given.is_object())
    refuse("a request must be an object");
  const std::set<std::string> keys{"model",      "tenant",       "prompt",
                                   "max_tokens", "cancel_after", "timeout_ms"};
  for (const auto& item : given.items())
    if (!keys.contains(item.key()))
      refuse("\"{}\" is none of {}", item.key(), fmt::join(keys, ", "));

  request asked;
  asked.model = known_name(given, "model", models);
  asked.tenant = known_name(given, "tenant", tenants);
  const dimensions& size = models.at(asked.model).size;
  const nlohmann::json& prompt = given.at("prompt");
  if (!prompt.is_array() || prompt.empty() || prompt.size() >= size.positions)
    refuse("prompt must be a list of 1 to {} token ids", size.positions - 1);
  for (const nlohmann::json& id : prompt)
    asked.tokens.push_back(
        static_cast<token>(whole_number(id, "a token id", 0, size.vocabulary - 1)));
  asked.prompt_tokens = prompt.size();
  asked.max_tokens = whole_number(given.at("max_tokens"), "after this prompt, max_tokens", 1,
                                  size.positions - prompt.size());
  if (given.contains("cancel_after"))
    asked.cancel_after = whole_number(given["cancel_after"], "cancel_after", 1, size.positions);
  if (given.contains("timeout_ms"))
    asked.timeout.emplace(whole_number(given["timeout_ms"], "timeout_ms", 0, 86'400'000));
  return asked;
}

} // namespace

std::vector<request> read_requests(const std::string& path, const model_map& models,
                                   const tenant_map& tenants) {
  std::ifstream file = reading(path, [&] { return open_file(path); });
  std::vector<request> requests;
  std::string text;
  for (std::size_t line = 1; std::getline(file, text); ++line) {
    if (text.find_first_not_of(" \t\r") == std::string::npos)
      continue;
    requests.push_back(reading(fmt::format("{}:{}", path, line), [&] {
      return read_request(nlohmann::json::parse(text), models, tenants);
    }));
    requests.back().line = line;
  }
  if (requests.empty())
    refuse("{}: there are no requests", path);
  return requests;
}

std::string format_answer(const request& asked, const std::string& status,
                          const std::string& error) {
  return fmt::format(
      R"({{"line": {}, "status": "{}", "preemptions": {}, "tokens": [{}]{}}})", asked.line, status,
      asked.preemptions, fmt::join(std::span{asked.tokens}.last(asked.answered()), ", "),
      error.empty()
          ? ""
          : ", \"error\": " + nlohmann::json(error).dump(-1, ' ', false,
                                                         nlohmann::json::error_handler_t::replace));
}

} // namespace decode
