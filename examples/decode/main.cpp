// troupe-decode: generates text with GPT-2 models that do not fit in its memory. It declares what
// each task touches and reserves what each request needs. troupe chooses what to evict and whom to
// preempt. Start reading at generate.cpp and forward.cpp.

#include "examples/decode/input.hpp"
#include "examples/decode/serve.hpp"

#include <CLI/CLI.hpp>

namespace decode {
namespace {

model_map open_models(const troupe::device& device, const std::vector<std::string>& folders) {
  model_map models;
  for (const std::string& folder : folders) {
    // With the slash, "gpt2", "gpt2/" and "." all end in the folder's own name.
    const auto whole = std::filesystem::absolute(folder + "/").lexically_normal();
    const std::string name = whole.parent_path().filename();
    if (!models.try_emplace(name, device, name, folder).second)
      refuse("--model {}: there is a model \"{}\" already", folder, name);
  }
  return models;
}

tenant_map make_tenants(const troupe::device& device, const std::vector<std::string>& given) {
  tenant_map tenants;
  for (const std::string& text : given)
    reading("--tenant " + text, [&] {
      const std::size_t equals = text.find('=');
      if (equals == 0 || equals == std::string::npos)
        refuse("write NAME=SIZE, such as chat=32MiB");
      const std::string name = text.substr(0, equals);
      const auto limit = troupe::memory_size::parse(text.substr(equals + 1));
      if (!tenants.emplace(name, device.make_budget(name, limit)).second)
        refuse("there is a tenant \"{}\" already", name);
    });
  return tenants;
}

int run(int count, const char* const* arguments) {
  std::string requests;
  std::string limit;
  std::vector<std::string> folders;
  std::vector<std::string> budgets{"chat=25%", "batch=25%"};
  CLI::App app{"Generates tokens greedily with GPT-2 models, under a memory limit.",
               "troupe-decode"};
  app.add_option("requests", requests, "A JSON object on each line; see docs/decode.md")
      ->type_name("FILE")
      ->required();
  app.add_option("--model", folders, "Has config.json and model.safetensors, and names the model")
      ->type_name("FOLDER")
      ->allow_extra_args(false)
      ->required();
  app.add_option("--tenant", budgets, "A tenant, and the most memory for its KV caches")
      ->type_name("NAME=SIZE")
      ->allow_extra_args(false)
      ->capture_default_str();
  app.add_option("--limit", limit, "The most memory in all (default: TROUPE_LIMIT, else 400MiB)")
      ->type_name("SIZE");
  CLI11_PARSE(app, count, arguments);

  troupe::config settings = troupe::config::from_env({.limit = std::size_t{400} << 20});
  if (app.count("--limit") != 0)
    settings.limits.insert_or_assign(
        "cpu", reading("--limit", [&] { return troupe::memory_size::parse(limit); }));
  const troupe::runtime runtime{settings};
  const troupe::device cpu = runtime.device("cpu");
  const model_map models = open_models(cpu, folders);
  const tenant_map tenants = make_tenants(cpu, budgets);
  return serve(cpu, models, tenants, read_requests(requests, models, tenants)) ? 0 : 1;
}

} // namespace
} // namespace decode

int main(int count, char** arguments) try {
  return decode::run(count, arguments);
} catch (const std::exception& why) {
  fmt::print(stderr, "troupe-decode: {}\n", why.what());
  return 1;
}
