#include "ringfault/cluster/incident.hpp"

#include "ringfault/cluster/scheduler.hpp"

namespace ringfault::cluster {

Json DcgmSource::join(Json alarm) {
  const auto text = [](const Json& value) {
    return value.is_null() ? "" : value.get<std::string>();
  };
  for (Json& gpu : alarm.at("gpus")) {
    const std::string uuid = text(gpu.at("gpu_uuid"));
    const Scrape& scrape = scrape_for(text(gpu.at("node")));
    gpu["dcgm"] = scrape.metrics.readings_of(uuid);
    gpu["dcgm_hosts"] = scrape.metrics.hosts_of(uuid);
    gpu["dcgm_time"] = source_.empty() ? Json() : Json(utc_text(scrape.time));
    gpu["dcgm_error"] = text_or_null(scrape.error);
  }
  return alarm;
}

const DcgmSource::Scrape& DcgmSource::scrape_for(const std::string& node) {
  // A storm of alarms shares one scrape, and does not wait for a dead exporter each time.
  constexpr Duration kFresh(10), kDeadline(10);
  const std::string source = for_node(source_, node);
  Scrape& scrape = scrapes_[source];
  if (source_.empty() || unix_time() - scrape.time < kFresh.count()) return scrape;
  scrape = {};
  try {
    if (source != source_ && !is_node_name(node)) {
      throw RunError(source_ + ": the blamed node has no name to put for {node}");
    }
    scrape.metrics.add(source, kDeadline);
  } catch (const std::runtime_error& error) {
    scrape.error = *errors_.emplace(error.what()).first;
  }
  scrape.time = unix_time();
  return scrape;
}

}  // namespace ringfault::cluster
