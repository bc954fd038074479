#include "tools/serve/metrics.hpp"

#include "tools/serve/http_validator.hpp"
#include "tools/serve/limits.hpp"

#include <prometheus/gauge.h>
#include <prometheus/text_serializer.h>

namespace serve {
namespace {

using prometheus::Labels;
using prometheus::Registry;
using bounds = prometheus::Histogram::BucketBoundaries;

/// No tenant can be called this.
constexpr std::string_view other_tenants = "(other)";

std::string label_of(status code) {
  return std::to_string(static_cast<int>(code));
}

auto& counters(Registry& in, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(in);
}

auto& histograms(Registry& in, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(in);
}

prometheus::Histogram& sizes(Registry& in, const char* name, const char* help) {
  return histograms(in, name, help).Add({}, bounds{1, 2, 4, 8, 16, 32, 64, 128, 256, 512});
}

/// Values with the same name and labels add up.
void add_gauge(Registry& in, const char* name, const char* help, std::size_t value,
               const Labels& labels = {}) {
  prometheus::BuildGauge().Name(name).Help(help).Register(in).Add(labels).Increment(
      static_cast<double>(value));
}

void add_total(Registry& in, const char* name, const char* help, std::uint64_t value,
               const Labels& labels = {}) {
  counters(in, name, help).Add(labels).Increment(static_cast<double>(value));
}

void add_memory(Registry& in, const troupe::memory_stats& memory, const char* kind) {
  const Labels labels{{"memory", kind}};
  const auto add = [&](const char* name, const char* help, std::size_t value) {
    add_gauge(in, name, help, value, labels);
  };
  add("troupe_memory_limit_bytes", "The most that may be reserved.", memory.limit_bytes);
  add("troupe_memory_reserved_bytes", "Taken from the driver.", memory.reserved_bytes);
  add("troupe_memory_peak_reserved_bytes", "The most reserved at once.",
      memory.peak_reserved_bytes);
  add("troupe_memory_live_bytes", "Allocated and not yet dropped.", memory.live_bytes);
  add("troupe_memory_pending_bytes", "Dropped, but the device may still use it.",
      memory.pending_bytes);
  add("troupe_memory_cached_bytes", "Free for later allocations.", memory.cached_bytes);
  add("troupe_memory_promised_bytes", "Set aside by reservations and not spent.",
      memory.promised_bytes);
  add("troupe_memory_waiters", "Waiting for memory or for a budget.", memory.waiters);
  add_total(in, "troupe_memory_driver_calls_total", "Requests to take or return memory.",
            memory.driver_calls, labels);
}

void add_model(Registry& in, const model_report& model) {
  const Labels labels{{"model", model.id.name}, {"version", std::to_string(model.id.version)}};
  add_gauge(in, "troupe_serve_model_bytes", "Its weights.", model.weights.bytes, labels);
  add_gauge(in, "troupe_serve_model_resident_bytes", "Those that are in memory.",
            model.weights.resident_bytes, labels);
  add_gauge(in, "troupe_serve_model_waiting_requests", "Waiting for it to be loaded or restored.",
            model.counts.waiting, labels);
  add_total(in, "troupe_serve_model_sessions_total", "Sessions made.", model.counts.sessions,
            labels);
  add_total(in, "troupe_serve_model_loads_total", "Sessions made, and restores.",
            model.counts.sessions + model.counts.restores, labels);
  add_total(in, "troupe_serve_model_loaded_bytes_total", "Read back after evictions.",
            model.weights.loaded_bytes, labels);
  add_total(in, "troupe_serve_model_evictions_total", "Evictions of some or all of its weights.",
            model.weights.evictions, labels);
}

} // namespace

metrics::metrics()
    : requests_(counters(totals_, "troupe_serve_requests_total", "Inference requests that ended.")),
      durations_(histograms(totals_, "troupe_serve_request_duration_seconds",
                            "From the last byte of an inference request to its answer.")),
      batch_requests_(sizes(totals_, "troupe_serve_batch_requests", "Requests in a batch.")),
      batch_rows_(sizes(totals_, "troupe_serve_batch_rows", "Rows in a batch.")) {}

void metrics::count_request(std::string_view tenant_name, status code,
                            std::chrono::duration<double> taken) {
  static const bounds seconds{.0005, .001, .0025, .005, .01, .025, .05, .1,
                              .25,   .5,   1,     2.5,  5,   10,   30,  60};
  requests_.Add({{"tenant", label_for(tenant_name)}, {"code", label_of(code)}}).Increment();
  durations_.Add({{"code", label_of(code)}}, seconds).Observe(taken.count());
}

void metrics::count_batch(std::size_t requests, std::size_t rows) {
  batch_requests_.Observe(static_cast<double>(requests));
  batch_rows_.Observe(static_cast<double>(rows));
}

http_response metrics::scrape(const readings& now, const tenants& all) {
  Registry in;
  add_memory(in, now.memory, "device");
  add_memory(in, now.memory.pinned, "pinned");
  add_gauge(in, "troupe_serve_ready", "Whether it takes inference requests.", now.ready ? 1 : 0);
  add_gauge(in, "troupe_serve_connections", "Open connections.", now.connections);
  add_gauge(in, "troupe_serve_active_requests", "Admitted and not yet answered.", all.requests());
  add_gauge(in, "troupe_serve_answer_bytes", "Not yet written to clients.", all.answer_bytes());
  add_gauge(in, "troupe_serve_queued_requests", "In no batch yet.", now.queued_requests);
  add_gauge(in, "troupe_serve_active_batches", "Waiting for memory, or on a stream.", now.batches);
  add_total(in, "troupe_serve_shortfalls_total", "Runs that needed more than their reservation.",
            now.shortfalls);
  for (const auto& [code, count] : http_validator::refusals())
    add_total(in, "troupe_serve_unread_requests_total", "Refused while they were arriving.", count,
              {{"code", label_of(code)}});
  add_gauge(in, "troupe_serve_most_overtaken", "The most later requests that any has waited for.",
            now.most_overtaken);
  for (const model_report& each : now.models)
    add_model(in, each);
  add_tenants(in, all);

  const prometheus::TextSerializer text;
  return {status::ok,
          text.Serialize(in.Collect()) + text.Serialize(totals_.Collect()),
          {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}};
}

/// Clients choose the names, and Prometheus pays for each series that it has ever seen. So the
/// first names keep their labels for good, and later ones share one.
std::string metrics::label_for(std::string_view tenant_name) {
  if (tenant_labels_.size() < limits::tenant_labels && is_plain_name(tenant_name))
    tenant_labels_.emplace(tenant_name);
  return std::string{tenant_labels_.contains(tenant_name) ? tenant_name : other_tenants};
}

void metrics::add_tenants(Registry& gauges, const tenants& all) {
  const auto add = [&](const std::string& label, const tenant& now, std::size_t used_bytes) {
    const Labels labels{{"tenant", label}};
    add_gauge(gauges, "troupe_serve_tenant_used_bytes", "Of its budget, reservations included.",
              used_bytes, labels);
    add_gauge(gauges, "troupe_serve_tenant_active_requests", "Admitted and not yet answered.",
              now.load.requests, labels);
    add_gauge(gauges, "troupe_serve_tenant_queued_requests", "In no batch yet.", now.queue.size(),
              labels);
  };
  add_gauge(gauges, "troupe_serve_tenant_budget_bytes", "What each tenant may use.",
            all.budget_bytes());
  for (const auto& [name, each] : all.active())
    if (const auto held = each.lock())
      add(label_for(name), *held, held->budget.stats().used_bytes);

  // An idle tenant reads zero, rather than leaving a gap.
  const tenant idle;
  add(std::string{other_tenants}, idle, 0);
  for (const std::string& label : tenant_labels_)
    add(label, idle, 0);
}

} // namespace serve
