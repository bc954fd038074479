// Serves more models than fit in memory. A model is a matrix of floats in a file, and a request
// gets the products of its rows with the model's. docs/small-server.md shows how to call it.

#include <troupe/asio.hpp>
#include <troupe/troupe.hpp>

#include <asio/co_spawn.hpp>
#include <restinio/all.hpp>

#include <filesystem>
#include <iostream>
#include <map>
#include <numeric>

namespace {

constexpr std::size_t columns = 256, row_bytes = columns * sizeof(float);
constexpr std::chrono::seconds timeout{2};

struct refusal {
  restinio::http_status_line_t status;
  std::string cause;
};

void multiply(troupe::task&, std::span<const float> weights, std::span<const float> queries,
              std::span<float> scores) {
  auto score = scores.begin();
  for (auto query = queries.begin(); query != queries.end(); query += columns)
    for (auto row = weights.begin(); row != weights.end(); row += columns)
      *score++ = std::transform_reduce(row, row + columns, query, 0.0F);
}

struct service {
  troupe::stream stream;
  std::map<std::string, troupe::buffer> models; // By their paths, such as "/books".
  std::map<std::string, troupe::budget> tenants;

  asio::awaitable<troupe::buffer> infer(restinio::request_handle_t request) const {
    const auto& header = request->header();
    const std::string& body = request->body();
    const auto model = models.find(std::string{header.path()});
    const auto tenant = tenants.find(header.get_field_or("X-Tenant", ""));
    if (model == models.end() || header.method() != restinio::http_method_post())
      throw refusal{restinio::status_not_found(), "POST to /NAME, for a model NAME.f32"};
    if (tenant == tenants.end())
      throw refusal{restinio::status_forbidden(), "X-Tenant must name one of the tenants"};
    if (body.empty() || body.size() % row_bytes != 0)
      throw refusal{restinio::status_bad_request(), "the body must be rows of 256 floats"};

    // Wait, without a thread, until the tenant and the device have room for both buffers.
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    const troupe::buffer& weights = model->second;
    const std::size_t count = body.size() / row_bytes * (weights.size() / row_bytes);
    auto asked = stream.async_allocate({body.size(), count * sizeof(float)},
                                       {.timeout = timeout, .budget = &tenant->second});
    std::vector<troupe::buffer> granted = co_await troupe::async(std::move(asked));
    troupe::buffer &queries = granted[0], &scores = granted[1];

    // Declaring the weights is all it takes: troupe reads them in, and evicts others for room.
    stream.upload(queries, body);
    const troupe::mark done =
        stream.submit({.deadline = deadline}, multiply, troupe::read<float>(weights),
                      troupe::read<float>(queries), troupe::overwrite<float>(scores));
    co_await troupe::async(done.sync());
    co_return std::move(scores);
  }
};

restinio::http_status_line_t status_of(std::error_code code) {
  if (code == troupe::errc::over_budget)
    return restinio::status_payload_too_large();
  if (code == troupe::errc::timed_out)
    return restinio::status_gateway_time_out();
  return restinio::status_service_unavailable();
}

void respond(restinio::request_t& to, const std::exception_ptr& failure, troupe::buffer scores) {
  const auto send = [&](restinio::http_status_line_t status, const char* type, auto body) {
    to.create_response(std::move(status))
        .append_header("Content-Type", type)
        .set_body(std::move(body))
        .done();
  };
  try {
    if (failure)
      std::rethrow_exception(failure);
    // The response owns the buffer, so the tenant is charged until its last byte is written.
    send(restinio::status_ok(), "application/octet-stream",
         std::make_shared<troupe::buffer>(std::move(scores)));
  } catch (const refusal& why) {
    send(why.status, "text/plain", why.cause);
  } catch (const troupe::error& why) {
    send(status_of(why.root_code()), "text/plain", std::string{why.what()});
  }
}

struct http_traits : restinio::default_single_thread_traits_t {
  static constexpr bool use_connection_count_limiter = true;
};

} // namespace

int main(int count, char** arguments) try {
  if (count < 5)
    throw std::invalid_argument{"give FOLDER LIMIT PORT TENANT..., as in: models 1GiB 8000 search"};
  const troupe::runtime runtime{{.limit = troupe::memory_size::parse(arguments[2])}};
  const troupe::device cpu = runtime.device("cpu");
  service served{.stream = cpu.make_stream(), .models = {}, .tenants = {}};
  for (const std::filesystem::path& file : std::filesystem::directory_iterator{arguments[1]}) {
    if (file.extension() != ".f32")
      continue;
    troupe::buffer weights = cpu.make_region(file.stem().string()).load(file); // Reads nothing yet.
    if (weights.size() == 0 || weights.size() % row_bytes != 0)
      throw std::invalid_argument{file.string() + " does not hold rows of 256 floats"};
    served.models["/" + file.stem().string()] = std::move(weights);
  }
  // The tenants share half of the limit, so there is always the other half for weights.
  for (const char* name : std::span{arguments + 4, arguments + count})
    served.tenants[name] = cpu.make_budget(name, troupe::memory_size::percent(50.0 / (count - 4)));

  asio::io_context loop{1};
  restinio::incoming_http_msg_limits_t limits;
  limits.max_url_size(1024).max_body_size(1 << 20);
  limits.max_field_count(64).max_field_name_size(256).max_field_value_size(4096);
  restinio::server_settings_t<http_traits> settings;
  settings.address("127.0.0.1")
      .port(restinio::cast_to<std::uint16_t>(std::string_view{arguments[3]}))
      .max_parallel_connections(256)
      .incoming_http_msg_limits(limits)
      .write_http_response_timelimit(std::chrono::seconds{60})
      .acceptor_post_bind_hook([](asio::ip::tcp::acceptor& bound) {
        bound.listen();
        std::cout << "Serving at http://" << bound.local_endpoint() << std::endl;
      })
      .request_handler([&](const restinio::request_handle_t& request) {
        asio::co_spawn(loop, served.infer(request), [request](const auto& failure, auto scores) {
          respond(*request, failure, std::move(scores));
        });
        return restinio::request_accepted();
      });
  asio::signal_set stop{loop, SIGINT, SIGTERM};
  stop.async_wait([&](const asio::error_code&, int) { loop.stop(); });
  restinio::http_server_t<http_traits> server{restinio::external_io_context(loop),
                                              std::move(settings)};
  server.open_sync();
  loop.run();
} catch (const std::exception& why) {
  std::cerr << "troupe-small-server: " << why.what() << '\n';
  return EXIT_FAILURE;
}
