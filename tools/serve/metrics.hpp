#pragma once

#include "tools/serve/messages.hpp"
#include "tools/serve/model_report.hpp"
#include "tools/serve/tenants.hpp"

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <chrono>
#include <set>

namespace serve {

/// What the server has done and is doing, for Prometheus. For the event loop's thread.
class metrics {
public:
  /// The figures that others keep, at the moment of a scrape.
  struct readings {
    troupe::device_stats memory;
    bool ready = false;
    std::size_t connections = 0;
    std::size_t queued_requests = 0;
    std::size_t batches = 0;
    std::size_t shortfalls = 0;
    std::size_t most_overtaken = 0;
    std::vector<model_report> models;
  };

  metrics();

  /// Notes the end of an inference request. `tenant_name` may be any text.
  void count_request(std::string_view tenant_name, status code,
                     std::chrono::duration<double> taken);

  /// Notes a batch that gave its answers.
  void count_batch(std::size_t requests, std::size_t rows);

  /// Everything, in the text format. It never waits for the device.
  http_response scrape(const readings& now, const tenants& all);

private:
  std::string label_for(std::string_view tenant_name);
  void add_tenants(prometheus::Registry& gauges, const tenants& all);

  prometheus::Registry totals_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& durations_;
  prometheus::Histogram& batch_requests_;
  prometheus::Histogram& batch_rows_;
  std::set<std::string, std::less<>> tenant_labels_;
};

} // namespace serve
