#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/formats/metric.hpp"

// The replies of /api/v1/query_range and /api/v1/query, and `promtool query -o json`.
namespace ringfault::readers {
namespace {

class PrometheusReply final : public Format {
 public:
  explicit PrometheusReply(Scan& scan) : Format(scan, "Prometheus query") {}

  bool take(const Line& /*line*/) override { return false; }

  bool take_json(const Json& json) override {
    if (json["metric"].is_object()) {
      take_series(json);
    } else if (!json["errorType"].text.empty()) {
      scan_.pass_over("the query failed: " + json["error"].text.substr(0, 200));
    } else if (json["data"]["resultType"].text.empty()) {
      return false;
    } else if (!found_) {
      scan_.pass_over("the query found no series of a port's counters");
    }
    return true;
  }

 private:
  void take_series(const Json& series) {
    prometheus::Labels labels;
    for (const Json& label : series["metric"].items) labels.emplace(label.key, label.text);
    const std::string& name = series["metric"]["__name__"].text;
    if (name.empty())
      scan_.pass_over(
          "a series has no name, as after rate() or sum(); query the counters themselves");
    const auto metric = name.empty() ? std::nullopt : Metric::of(name, labels, scan_.names());
    if (!metric) return;
    found_ = true;
    used();
    PortName port = metric->port;
    if (port.host.empty()) port.host = scan_.surroundings.place().port.host;
    PortBuilder& builder = scan_.port(port);
    Track* track =
        metric->unknown_name.empty() ? &builder.track(metric->meaning, Clock::utc) : nullptr;
    const auto add = [&](const Json& pair) {
      if (pair.items.size() != 2) return;
      const auto time = number_of(pair.items[0].text), value = number_of(pair.items[1].text);
      if (track == nullptr) return warn_of_unknown(builder.warnings, metric->unknown_name, value);
      if (time && value) track->add(*time, metric->reading(*value));
    };
    add(series["value"]);
    for (const Json& pair : series["values"].items) add(pair);
  }

  bool found_ = false;
};

}  // namespace

MakeFormat kPrometheusReply = make_format<PrometheusReply>;

}  // namespace ringfault::readers
