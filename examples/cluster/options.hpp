#pragma once

#include "troupe/config.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cluster {

struct endpoint {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;

  [[nodiscard]] std::string name() const {
    const bool ipv6 = host.find(':') != std::string::npos;
    return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  }
};

struct network_options {
  // PEM files. With them, both ends of a connection must have a certificate from the authority.
  std::string certificate{};
  std::string key{};
  std::string authority{};

  /// A peer that is silent for this long is lost.
  std::chrono::milliseconds patience{10'000};

  [[nodiscard]] bool uses_tls() const noexcept { return !certificate.empty(); }
};

struct common_options {
  troupe::config settings;
  std::vector<std::string> devices;
  std::size_t streams = 2;
  network_options network;
};

struct node_options : common_options {
  endpoint listen{.port = 7600};
  troupe::memory_size client_limit = troupe::memory_size::percent(50);
};

struct schedule_options : common_options {
  std::vector<endpoint> nodes;
  std::size_t jobs = 100;
  std::size_t job_bytes = 65536;
  unsigned wait_ms = 0;
  std::size_t at_once = 1024;
  bool verbose = false;
};

// Each prints the help and returns nothing if it was asked for, and throws for a mistake.
std::optional<node_options> parse_node_options(std::span<char* const> arguments);
std::optional<schedule_options> parse_schedule_options(std::span<char* const> arguments);

} // namespace cluster
