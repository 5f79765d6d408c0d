#include "ringfault/link/readers/formats/metric.hpp"

#include "ringfault/link/readers/error_words.hpp"

namespace ringfault::readers {
namespace {

std::string_view first_label(const prometheus::Labels& labels, std::string_view keys) {
  for (const std::string_view key : parts_of(keys)) {
    if (const auto found = labels.find(key); found != labels.end() && !found->second.empty())
      return found->second;
  }
  return {};
}

// node_exporter spells out the drivers' "rx" and "tx".
std::string drivers_name(std::string_view name) {
  std::string key;
  const std::string words = key_of(name);
  for (std::string_view word : parts_of(words, "_")) {
    if (is_one_of(word, "received receive")) word = "rx";
    if (is_one_of(word, "transmitted transmit")) word = "tx";
    key.append(key.empty() ? "" : "_").append(word);
  }
  return key;
}

std::optional<MetricInfo> meaning_of_metric(std::string_view name, std::string_view device) {
  if (take_prefix(name, "ringfault_link_lane_") || take_prefix(name, "ringfault_link_"))
    return metric_of(name);
  for (const std::string_view exporter : {"node_ethtool_", "node_infiniband_"}) {
    if (take_prefix(name, exporter)) return metric_of(drivers_name(name));
  }
  // Loopback, bridges and containers have no line.
  if (take_prefix(name, "node_network_"))
    return is_device(device) ? metric_of(drivers_name(name)) : std::nullopt;
  if (device.empty() || name.starts_with("node_") || name.starts_with("container_"))
    return std::nullopt;
  // Any other exporter's name, with one word in front, or with one more for the port.
  for (int dropped = 0; dropped < 3 && has(name, "_"); ++dropped) {
    const auto meaning = metric_of(drivers_name(name));
    if (meaning && (meaning->subject.quantity <= Quantity::worst_bin || is_device(device)))
      return meaning;
    if (dropped == 1 &&
        !is_one_of(name.substr(0, name.find('_')), "port link interface if net nic exporter"))
      break;
    name.remove_prefix(name.find('_') + 1);
  }
  return std::nullopt;
}

// An exporter that is scraped on its own machine has no host of its own.
std::string host_of(const prometheus::Labels& labels) {
  const std::string_view host = first_label(labels, "host hostname node nodename switch");
  return host.empty() ? host_in_address(first_label(labels, "instance")) : std::string(host);
}

}  // namespace

std::optional<Metric> Metric::of(std::string_view name, const prometheus::Labels& labels,
                                 const OwnNames& names) {
  if (!first_label(labels, "queue priority prio vf qp cpu le quantile").empty())
    return std::nullopt;
  std::string_view device = first_label(labels, "device interface ifname ifName netdev"),
                   port = first_label(labels, "port");
  if (device.empty()) std::swap(device, port);
  const bool is_state_id = name == "node_infiniband_state_id";
  // Some exporters have one metric, and the counter's name in a label.
  const std::string_view counter =
      name.ends_with("ethtool") ? first_label(labels, "type") : first_label(labels, "counter stat");
  auto meaning = is_state_id       ? metric_of("state")
                 : counter.empty() ? meaning_of_metric(name, device)
                                   : metric_of(key_of(counter));
  const std::string_view own = counter.empty() ? name : counter;
  if (names.ignores(key_of(own))) return std::nullopt;
  if (names.has(key_of(own))) meaning = names.metric_of(key_of(own));
  if (const Words bins = parts_of(first_label(labels, "bin"), "-");
      !bins.empty() && (has(name, "fec") || has(name, "histogram"))) {
    meaning = metric_of_bin(bins.front(), bins.back());
  }
  if (const std::string_view limit = first_label(labels, "limit");
      !limit.empty() && name.starts_with("ringfault_link_") && name.ends_with("_limit")) {
    meaning = metric_of(
        std::string(name.substr(15, name.size() - 20)).append(limit).append("_threshold"));
  }
  const PortName port_name{host_of(labels), device_with_port(device, index_of(port) ? port : "")};
  if (!meaning) {
    // The other metrics of a device are mostly settings, such as its MTU.
    const bool is_counter = !counter.empty() || name.starts_with("node_ethtool_");
    if (!is_device(device) ||
        !(seems_to_count_errors(own) || (is_counter && may_count_link_faults(own))))
      return std::nullopt;
    return Metric{.port = port_name, .unknown_name = std::string(own)};
  }
  if (const auto lane = index_of(first_label(labels, "lane"), kMostLanes - 1))
    meaning->subject.lane = static_cast<int>(*lane);
  if (const auto channel = index_of(first_label(labels, "channel"), kMostLanes).value_or(0);
      channel > 0)
    meaning->subject.lane = static_cast<int>(channel) - 1;
  return Metric{port_name, *meaning, is_state_id};
}

}  // namespace ringfault::readers
