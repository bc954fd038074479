#include "tools/serve/http_validator.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/response.hpp"

#include <cctype>
#include <climits>

namespace serve {
namespace {

/// What RESTinio keeps for each chunk of a body.
constexpr std::size_t chunk_record_bytes = 16;

std::string last_words(const refusal& why) {
  const http_response response = write_refusal(why);
  std::string text =
      fmt::format("HTTP/1.1 {} {}\r\nConnection: close\r\nContent-Length: {}\r\n",
                  static_cast<int>(why.code), phrase_of(why.code), response.body.size());
  for (const auto& [name, value] : response.headers)
    text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n" + response.body;
}

void append_in_lower_case(std::string& to, std::string_view text) {
  for (const char each : text)
    to += static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
}

http_validator& owner_of(http_parser* parser) {
  return *static_cast<http_validator*>(parser->data);
}

} // namespace

http_validator::~http_validator() {
  forget_request();
  all_refused_bytes -= refused_bytes_;
}

http_validator::verdict http_validator::inspect(std::string_view arrived) {
  parser_.data = this;
  while (!arrived.empty() && parser_.http_errno == HPE_OK) // It stops after an Upgrade request.
    arrived.remove_prefix(
        http_parser_execute(&parser_, &callbacks(), arrived.data(), arrived.size()));

  if (parser_.http_errno == HPE_OK)
    return {.reply = std::exchange(owes_continue_, false) ? "HTTP/1.1 100 Continue\r\n\r\n" : ""};
  refused_bytes_ = body_bytes_;
  all_refused_bytes += refused_bytes_;
  forget_request();
  const refusal malformed{status::bad_request, "the request is not HTTP: {}",
                          http_errno_description(HTTP_PARSER_ERRNO(&parser_))};
  const refusal why = refusal_.value_or(malformed);
  ++all_refusals[why.code];
  return {.reply = last_words(why),
          .refused = true,
          .close_now = all_refused_bytes > limits::refused_bytes};
}

// A callback stops the parser by returning -1.
const http_parser_settings& http_validator::callbacks() {
  static const http_parser_settings table = [] {
    http_parser_settings on{};
    on.on_url = [](http_parser* parser, const char*, std::size_t bytes) {
      return owner_of(parser).count_header(bytes);
    };
    on.on_header_field = [](http_parser* parser, const char* text, std::size_t bytes) {
      http_validator& self = owner_of(parser);
      if (std::exchange(self.in_value_, false))
        self.field_.clear();
      append_in_lower_case(self.field_, {text, bytes});
      return self.count_header(bytes);
    };
    on.on_header_value = [](http_parser* parser, const char* text, std::size_t bytes) {
      http_validator& self = owner_of(parser);
      if (!std::exchange(self.in_value_, true))
        self.field_ += ':';
      append_in_lower_case(self.field_, {text, bytes});
      self.expects_continue_ |= self.field_.starts_with("expect:100-continue");
      return self.count_header(bytes);
    };
    on.on_headers_complete = [](http_parser* parser) {
      http_validator& self = owner_of(parser);
      self.owes_continue_ = self.expects_continue_;
      return parser->content_length == ULLONG_MAX ? 0 // It has not said.
                                                  : self.check_body_size(parser->content_length);
    };
    on.on_chunk_header = [](http_parser* parser) {
      return owner_of(parser).count_body(chunk_record_bytes);
    };
    on.on_body = [](http_parser* parser, const char*, std::size_t bytes) {
      return owner_of(parser).count_body(bytes);
    };
    on.on_message_complete = [](http_parser* parser) {
      owner_of(parser).forget_request();
      return 0;
    };
    return on;
  }();
  return table;
}

int http_validator::count_header(std::size_t bytes) {
  header_bytes_ += bytes;
  if (header_bytes_ <= limits::header_bytes)
    return 0;
  refusal_ = {status::headers_too_large, "the path and headers are over {}",
              troupe::format_bytes(limits::header_bytes)};
  return -1;
}

int http_validator::count_body(std::size_t bytes) {
  body_bytes_ += bytes;
  all_body_bytes += bytes;
  if (all_body_bytes <= limits::arriving_bytes)
    return check_body_size(body_bytes_);
  refusal_ = {status::unavailable, "over {} of bodies are arriving at once",
              troupe::format_bytes(limits::arriving_bytes)};
  return -1;
}

int http_validator::check_body_size(std::uint64_t bytes) {
  if (bytes <= limits::body_bytes)
    return 0;
  refusal_ = {status::content_too_large, "the body is over {}",
              troupe::format_bytes(limits::body_bytes)};
  return -1;
}

void http_validator::forget_request() {
  all_body_bytes -= std::exchange(body_bytes_, 0);
  header_bytes_ = 0;
  expects_continue_ = owes_continue_ = false;
}

} // namespace serve
