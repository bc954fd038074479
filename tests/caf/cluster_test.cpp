// troupe-node and troupe-schedule, as processes on loopback.

#include "examples/cluster/connection_guard.hpp"
#include "examples/cluster/network.hpp"
#include "examples/cluster/scheduler.hpp"
#include "tests/caf/child.hpp"
#include "tests/caf/client.hpp"

#include <arpa/inet.h>

#include <deque>
#include <filesystem>

namespace troupe::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using words = std::vector<std::string>;

words operator+(words first, const words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A node on a free port. Unless it was killed, it must end cleanly, which a sanitizer would spoil.
struct running_node {
  explicit running_node(const words& flags = {}, std::uint16_t port = 0, const words& launcher = {})
      : process(launcher + words{NODE_PROGRAM, "--device", "cpu", "--port", std::to_string(port)} +
                flags) {
    const std::string line = process.read_line();
    if (!line.starts_with("Serving cpu "))
      throw std::runtime_error{line};
    at.port = static_cast<std::uint16_t>(std::stoi(line.substr(line.rfind(':') + 1)));
  }

  ~running_node() {
    process.signal(SIGTERM);
    EXPECT_THAT(process.finish(), EndsWith(killed ? "exit 137" : "exit 0"));
  }

  child process;
  cluster::endpoint at;
  bool killed = false;
};

std::string schedule(const words& flags) {
  return child{words{SCHEDULE_PROGRAM} + flags}.finish();
}

/// The flags for one of the identities that make_certificates.sh has written.
words identity(const std::string& name, const std::string& trusted = "authority") {
  const std::string folder = CERTIFICATES "/";
  return {"--cert", folder + name + ".pem",   "--key", folder + name + ".key",
          "--ca",   folder + trusted + ".pem"};
}

TEST(nodes, every_result_comes_once_though_one_is_killed_and_another_frozen) {
  const words patience{"--patience", "4000"};
  std::deque<running_node> nodes;
  cluster::network net{{.patience = std::chrono::seconds{4}}};
  std::vector<cluster::named_device> devices;
  for (const char* name : {"killed", "frozen", "well"})
    devices.push_back({name, net.connect(nodes.emplace_back(patience).at).at(0)});

  constexpr std::size_t jobs = 120;
  const auto head = [](std::size_t index) { return "job " + std::to_string(index) + ';'; };
  const auto tail = [](std::size_t index) {
    return std::string(index % 30 ? index : 2 * mib, 'x');
  };
  std::vector<int> results(jobs);
  std::size_t moved = 0;
  words lost;
  const auto make_job = [&](std::size_t index) {
    if (index == jobs / 3) {
      nodes[0].killed = true;
      nodes[0].process.signal(SIGKILL);
      nodes[1].process.signal(SIGSTOP);
    }
    const std::string input = head(index) + tail(index);
    return cluster::job{"rotate", std::to_string(head(index).size()) + " 5", input, input.size()};
  };
  const auto on_result = [&](const cluster::job_result& result) {
    ASSERT_TRUE(result.output) << cluster::describe(result.output.error());
    EXPECT_TRUE(*result.output == tail(result.index) + head(result.index)) << result.index;
    ++results.at(result.index);
    moved += result.losses;
  };
  const auto on_loss = [&](const std::string& device, const caf::error&) {
    lost.push_back(device);
    if (device == "frozen")
      nodes[1].process.signal(SIGCONT); // Whatever it still sends must count for nothing.
  };
  cluster::run_batch(
      net.system(), devices,
      {.jobs = jobs, .make_job = make_job, .on_result = on_result, .on_loss = on_loss});

  EXPECT_THAT(results, ::testing::Each(1));
  EXPECT_THAT(lost, ::testing::UnorderedElementsAre("killed", "frozen"));
  EXPECT_GT(moved, 0);
}

TEST(nodes, a_killed_or_frozen_client_leaves_no_live_bytes) {
  const running_node node{{"--patience", "4000"}};
  cluster::network net{{.patience = std::chrono::seconds{4}}};
  client watching{net.system(), net.connect(node.at).at(0)};
  for (const int fate : {SIGKILL, SIGSTOP}) {
    const child victim{
        {SCHEDULE_PROGRAM, "--node", node.at.name(), "--wait", "3600000", "--patience", "4000"}};
    watching.await([](const device_report& now) { return now.unfinished_tasks >= 2; });
    EXPECT_GE(watching.report().live_bytes, 256 * kib);
    victim.signal(fate);
    watching.await([](const device_report& now) {
      return now.clients == 0 && now.live_bytes == 0 && now.free_bytes == now.limit_bytes;
    });
  }
}

TEST(nodes, bad_requests_are_refused_while_the_node_keeps_serving) {
  const running_node node{{"--limit", "64MiB"}};
  cluster::network net{{}};
  client own{net.system(), net.connect(node.at).at(0)};
  const buffer_id stale = own.allocate_one(1);
  own.ask(msg::release{{stale}});
  const buffer_id data = own.allocate_one(16 * mib);
  own.ask(msg::upload{data, 0, "kept"});

  EXPECT_ERROR(own.ask(msg::run{"nonesuch"}), invalid_argument, "no task \"nonesuch\"");
  EXPECT_ERROR(own.ask(msg::run{"rotate", {data, data}}), invalid_argument, "two buffers");
  EXPECT_ERROR(own.download(stale, 1), invalid_argument, "was released");
  EXPECT_ERROR(own.ask(msg::upload{data, 0, std::string(mib + 1, 0)}), invalid_argument,
               "one message");
  EXPECT_ERROR(own.allocate_one(33 * mib), over_budget, "32.00 MiB");

  cluster::network rude_net{{}};
  const device_actor same_device = rude_net.connect(node.at).at(0);
  const obituary cut_off{same_device};
  client rude{rude_net.system(), same_device};
  (void)rude.send(msg::upload{rude.allocate_one(1), 0, std::string(cluster::max_message_bytes, 0)});
  EXPECT_EQ(cut_off.await(), caf::exit_reason::remote_link_unreachable);

  own.await([](const device_report& now) { return now.clients == 1; });
  EXPECT_EQ(own.download(data, 4), "kept");
}

/// A connection to a node, on which nothing is ever said.
class silent_peer {
public:
  explicit silent_peer(const running_node& node) {
    const sockaddr_in address{AF_INET, htons(node.at.port), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }

  silent_peer(const silent_peer&) = delete;
  silent_peer& operator=(const silent_peer&) = delete;
  ~silent_peer() { close(socket_); }

  /// Returns once the node has hung up, and says whether that was an orderly end.
  [[nodiscard]] bool is_hung_up_on() const {
    std::array<char, 512> handshake{};
    ssize_t got = 1;
    while (got > 0)
      got = ::read(socket_, handshake.data(), handshake.size());
    return got == 0;
  }

private:
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

TEST(nodes, a_silent_connection_is_closed_and_delays_no_exit) {
  for (const words& security : {words{}, identity("node")}) {
    const running_node impatient{security + words{"--patience", "100"}};
    EXPECT_TRUE(silent_peer{impatient}.is_hung_up_on());

    std::optional<running_node> patient{security + words{"--patience", "3600000"}};
    const silent_peer staying{*patient};
    EXPECT_THAT(schedule(security + words{"--node", patient->at.name()}), EndsWith("exit 0"));
    patient.reset();
    EXPECT_TRUE(staying.is_hung_up_on());
  }
}

TEST(nodes, a_peer_that_stalls_in_the_tls_handshake_keeps_no_core_busy) {
  const running_node node{identity("node") + words{"--patience", "1000"}};
  const auto before = node.process.processor_time();
  EXPECT_TRUE(silent_peer{node}.is_hung_up_on());
  EXPECT_LT(node.process.processor_time() - before, std::chrono::milliseconds{200});
}

TEST(nodes, more_connections_than_descriptors_keep_no_core_busy) {
  for (const words& security : {words{}, identity("node")}) {
    const running_node node{security + words{"--patience", "2000"},
                            0,
                            {"/bin/sh", "-c", R"(ulimit -n 64 && exec "$@")", ""}};
    const auto before = node.process.processor_time();
    std::deque<silent_peer> crowd;
    while (crowd.size() < 80)
      crowd.emplace_back(node);
    EXPECT_TRUE(crowd.back().is_hung_up_on());
    EXPECT_LT(node.process.processor_time() - before, std::chrono::milliseconds{300});

    for (const silent_peer& each : crowd)
      EXPECT_TRUE(each.is_hung_up_on());
    EXPECT_THAT(schedule(security + words{"--node", node.at.name(), "--jobs", "2"}),
                EndsWith("exit 0"));
  }
}

TEST(nodes, a_nodes_certificate_must_name_the_host_that_was_asked_for) {
  const running_node right{identity("node")};
  const running_node wrong{identity("elsewhere")};
  for (const char* host : {"127.0.0.1", "localhost"}) {
    const auto run_on = [&](const running_node& node) {
      const cluster::endpoint at{host, node.at.port};
      return schedule(identity("client") + words{"--node", at.name(), "--jobs", "2"});
    };
    EXPECT_THAT(run_on(right), EndsWith("exit 0"));
    EXPECT_THAT(run_on(wrong), AllOf(HasSubstr("is for another host"), EndsWith("exit 2")));
  }
}

TEST(nodes, a_node_that_was_lost_is_used_again_when_it_is_back) {
  for (const words& security : {words{}, identity("node")}) {
    std::optional<running_node> node{security};
    const cluster::endpoint at = node->at;
    // Its lines do not fit in the pipe, so it cannot finish before this reads on.
    const std::string jobs = std::to_string(getpagesize() / 20);
    child running{words{SCHEDULE_PROGRAM, "--node", at.name(), "--size", "16", "--jobs", jobs,
                        "--patience", "60000", "--verbose"} +
                  security};
    EXPECT_THAT(running.read_line(), HasSubstr("is right"));
    node->killed = true;
    node->process.signal(SIGKILL);
    node.emplace(security, at.port);
    EXPECT_THAT(running.finish(), AllOf(HasSubstr("reached " + at.name()),
                                        HasSubstr(jobs + " right, 0 failed"), EndsWith("exit 0")));
  }
}

TEST(nodes, the_scheduler_ends_though_its_node_stays_frozen) {
  for (const words& security : {words{}, identity("node")}) {
    const running_node node{security + words{"--streams", "16", "--patience", "1000"}};
    const words flags = security + words{"--node", node.at.name(), "--size", "1MiB",     "--jobs",
                                         "100000", "--patience",   "1000",   "--verbose"};
    child running{words{"/bin/sh", "-c", R"(exec "$@" 2>/dev/null)", "", SCHEDULE_PROGRAM} + flags};
    EXPECT_THAT(running.read_line(), HasSubstr("is right"));
    node.process.signal(SIGSTOP);
    EXPECT_THAT(running.finish(), EndsWith("exit 1"));
    EXPECT_THAT(schedule(flags), AllOf(HasSubstr("cannot reach"), EndsWith("exit 2")));

    node.process.signal(SIGCONT);
    EXPECT_THAT(schedule(security + words{"--node", node.at.name(), "--jobs", "2"}),
                AllOf(HasSubstr("2 right"), EndsWith("exit 0")));
  }
}

TEST(nodes, tls_admits_only_clients_that_the_authority_has_signed) {
  words own = identity("node");
  const std::string renewed = own[3] + '.' + std::to_string(getpid());
  std::filesystem::copy_file(std::exchange(own[3], renewed), renewed);
  const running_node node{own};
  std::filesystem::remove(renewed); // It has been read once and for all.

  EXPECT_THAT((child{{OPENSSL_PROGRAM, "s_client", "-quiet", "-connect", node.at.name()}}.finish()),
              HasSubstr("certificate required"));
  const words to{"--node", node.at.name(), "--size", "1500KiB", "--jobs", "6"};
  const auto refused = AllOf(HasSubstr("hung up"), EndsWith("exit 2"));
  EXPECT_THAT(schedule(to), refused);
  EXPECT_THAT(schedule(to + identity("stranger")), refused);
  EXPECT_THAT(schedule(to + identity("client", "stranger")), refused);
  EXPECT_THAT(schedule(to + identity("client")), AllOf(HasSubstr("6 right"), EndsWith("exit 0")));
}

TEST(nodes, mistakes_in_the_command_line_are_named) {
  const running_node other;
  const std::string folder = CERTIFICATES "/";
  const auto files = [&](const char* certificate, const char* key) {
    return words{"--cert", folder + certificate, "--key", folder + key,
                 "--ca",   folder + "node.pem"};
  };
  const std::vector<std::pair<words, const char*>> mistakes{
      {{"--host", "0.0.0.0"}, "needs TLS"},
      {{"--host", "::"}, "needs TLS"},
      {{"--host", ""}, "needs TLS"},
      {{"--cert", folder + "node.pem"}, "requires --"},
      {files("node.key", "node.key"), "not a usable certificate"},
      {files("node.pem", "client.key"), "is not the key of"},
      {{"--port", std::to_string(other.at.port)}, "the port is taken"},
      {{"--port", "65536"}, "--port"},
      {{"--client-limit", "50"}, "like 50%"},
      {{"--limit", "1.0"}, "like 100%"},
      {{"--limit", "lots"}, "--limit"}};
  for (const auto& [flags, cause] : mistakes)
    EXPECT_THAT(child{words{NODE_PROGRAM} + flags}.finish(),
                AllOf(HasSubstr(cause), EndsWith("exit 2")));
  EXPECT_THAT(schedule({"--node", "nowhere"}), AllOf(HasSubstr("HOST:PORT"), EndsWith("exit 2")));
}

TEST(nodes, a_job_that_a_devices_pages_cannot_hold_goes_elsewhere) {
  const running_node tight{{"--limit", "3MiB", "--client-limit", "100%"}};
  EXPECT_THAT(schedule({"--device", "cpu", "--node", tight.at.name(), "--size", "1200KiB", "--jobs",
                        "20", "--wait", "20"}),
              AllOf(HasSubstr("20 right"), EndsWith("exit 0")));
}

TEST(nodes, the_scheduler_uses_local_and_remote_devices_and_only_those_that_fit) {
  const running_node small{{"--limit", "2MiB"}};
  const running_node large{{"--limit", "8MiB"}};
  const words all{"--device",      "cpu",    "--limit",       "4MiB",   "--node",
                  small.at.name(), "--node", large.at.name(), "--jobs", "24"};
  EXPECT_THAT(schedule(all + words{"--size", "1MiB", "--wait", "20"}),
              AllOf(HasSubstr(" on cpu"), HasSubstr(" on " + large.at.name()),
                    ::testing::Not(HasSubstr(small.at.name())), HasSubstr("24 right"),
                    EndsWith("exit 0")));
  EXPECT_THAT(schedule(all + words{"--size", "3MiB"}),
              AllOf(HasSubstr("hold 6.00 MiB"), HasSubstr("24 failed"), EndsWith("exit 1")));
}

} // namespace
} // namespace troupe::testing
