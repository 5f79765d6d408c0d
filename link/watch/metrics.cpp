#include "ringfault/link/watch/metrics.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/prometheus.hpp"

namespace ringfault::watch {
namespace {

using readers::Counter;
using readers::Quantity;

struct Gauge {
  Quantity quantity;
  const char *name, *help;
  // Prometheus wants base units.
  double divisor = 1;
};

constexpr std::array kGauges{
    Gauge{Quantity::up, "up", "Whether the link is up."},
    Gauge{Quantity::bits_per_second, "speed_bytes_per_second", "The nominal rate.", 8},
    Gauge{Quantity::pre_fec_ber, "pre_fec_ber", "The BER before FEC, as the NIC reports it."},
    Gauge{Quantity::post_fec_ber, "post_fec_ber", "The BER after FEC, as the NIC reports it."},
    Gauge{Quantity::optical, "module_optical", "1 for an optical module, 0 for copper."},
    Gauge{Quantity::temperature_c, "temperature_celsius", "The module's temperature."},
    Gauge{Quantity::voltage_v, "voltage_volts", "The module's supply."},
    Gauge{Quantity::rx_power_dbm, "rx_power_dbm", "The light that a lane receives."},
    Gauge{Quantity::tx_power_dbm, "tx_power_dbm", "The light that a lane sends."},
    Gauge{Quantity::bias_ma, "bias_amperes", "A laser's bias current.", 1000},
};

std::string counter_name(const readers::MetricInfo& meaning) {
  // Linux counts one at boot, so a reader must be able to tell its count from the NIC's.
  if (meaning.quirk == readers::Quirk::counts_boot) return "carrier_down_changes";
  const Counter counter = meaning.subject.counter;
  // promtool refuses "bits" in a name.
  if (counter == Counter::corrected_bits) return "bit_errors";
  return counter == Counter::received_bits ? "bit_periods" : name_of(counter);
}

// The series of one metric must stand together.
class Exposition {
 public:
  void add(const std::string& name, std::string_view help, const prometheus::Labels& labels,
           double value) {
    const std::string whole = "ringfault_link_" + name;
    std::string& lines = families_[whole];
    if (lines.empty())
      lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", whole, help,
                          name.ends_with("_total") ? "counter" : "gauge");
    lines += prometheus::line_of(whole, labels, value);
  }

  void add(const std::string& device, const Value& value) {
    const readers::MetricInfo::Subject& subject = value.meaning.subject;
    prometheus::Labels labels{{"device", device}};
    if (subject.lane >= 0) labels["lane"] = std::to_string(subject.lane);
    const std::string of_lane =
        subject.lane >= 0 && subject.quantity < Quantity::optical ? "lane_" : "";
    const auto* gauge = std::ranges::find(kGauges, subject.quantity, &Gauge::quantity);
    if (subject.quantity == Quantity::counter) {
      add(of_lane + counter_name(value.meaning) + "_total",
          fmt::format("The {}'s count of {}.", of_lane.empty() ? "port" : "lane",
                      name_of(subject.counter)),
          labels, value.number);
    } else if (subject.quantity == Quantity::bin) {
      labels["bin"] = subject.first_bin == subject.last_bin
                          ? std::to_string(subject.first_bin)
                          : fmt::format("{}-{}", subject.first_bin, subject.last_bin);
      add("fec_bin_codewords_total", "Codewords, by the symbols that were corrected in them.",
          labels, value.number);
    } else if (gauge != kGauges.end() && subject.aspect == readers::MetricInfo::Aspect::threshold) {
      labels["limit"] = readers::kLimitNames[subject.limit];
      add(gauge->name + std::string("_limit"), "The module's own threshold.", labels,
          value.number / gauge->divisor);
    } else if (gauge != kGauges.end() && !value.meaning.is_flag()) {
      add(of_lane + gauge->name, gauge->help, labels, value.number / gauge->divisor);
    }
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, lines] : families_) all += lines;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

}  // namespace

std::string metrics_of(const std::vector<PortSample>& samples, bool stored) {
  Exposition metrics;
  for (const PortSample& sample : samples) {
    for (const Value& value : sample.values) metrics.add(sample.name, value);
    for (const auto& [source, answered] : sample.sources)
      metrics.add("watch_source_up", "Whether a source answered when it was last asked.",
                  {{"device", sample.name}, {"source", source}}, answered ? 1 : 0);
  }
  metrics.add("watch_ports", "The ports in the last sample.", {},
              static_cast<double>(samples.size()));
  metrics.add("watch_store_up", "Whether the last sample was saved.", {}, stored ? 1 : 0);
  metrics.add("watch_last_sample_timestamp_seconds", "When the last sample ended.", {},
              seconds_since_1970());
  return metrics.text();
}

}  // namespace ringfault::watch
