#include "ringfault/cluster/alarm_files.hpp"

#include <fmt/core.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/output_file.hpp"

namespace ringfault::cluster {
namespace {

constexpr const char* kAlarmCount = "ringfault_alarms_total";
constexpr const char* kAlarmTime = "ringfault_last_alarm_timestamp_seconds";
constexpr Duration kAlarmPatience(10);

JsonLines open_alarm_lines(const std::filesystem::path& path) {
  return {path, JsonLines::Locking::where_possible, kAlarmPatience};
}

}  // namespace

Json AlarmReport::to_json() const {
  Json blamed = Json::array();
  for (const BlamedGpu& gpu : gpus) {
    blamed.push_back({{"rank", gpu.rank},
                      {"node_index", gpu.node_index},
                      {"node", text_or_null(gpu.node)},
                      {"gpu_uuid", text_or_null(gpu.uuid)}});
  }
  return {{"time", utc_text(unix_time)},
          {"unix_time", unix_time},
          {"step", step},
          {"check", check},
          {"kind", kind},
          {"evidence", evidence},
          {"blame", blame},
          {"cleared", cleared},
          {"injected", injected},
          {"gpus", blamed}};
}

AlarmFiles::AlarmFiles(AlarmConfig config) : config_(std::move(config)), dcgm_(config_.dcgm) {
  try {
    if (config_.log) open_alarm_lines(*config_.log);
    if (config_.incidents) open_alarm_lines(*config_.incidents);
    if (!config_.metrics) return;
    if (std::filesystem::exists(*config_.metrics)) read_metrics(*config_.metrics);
    std::error_code shows_in_writing;
    std::filesystem::create_directories(config_.metrics->parent_path(), shows_in_writing);
    write_metrics(*config_.metrics);
  } catch (const RunError& error) {
    throw InputError(error.what());
  }
}

Json AlarmFiles::publish(const AlarmReport& alarm, std::set<std::string>& problems) {
  const auto attempt = [&](FunctionRef<void()> write) {
    try {
      write();
    } catch (const std::runtime_error& error) {
      problems.emplace(error.what());
    }
  };
  if (config_.log) attempt([&] { open_alarm_lines(*config_.log).append(alarm.to_json()); });
  for (const BlamedGpu& gpu : alarm.gpus.empty() ? std::vector<BlamedGpu>(1) : alarm.gpus) {
    Series& series = series_[{{"check", alarm.check},
                              {"node", gpu.node},
                              {"gpu_uuid", gpu.uuid},
                              {"rank", alarm.gpus.empty() ? "" : std::to_string(gpu.rank)},
                              {"cleared", alarm.cleared ? "true" : "false"},
                              {"injected", alarm.injected ? "true" : "false"}}];
    series = {series.count + 1, alarm.unix_time};
  }
  if (config_.metrics) attempt([&] { write_metrics(*config_.metrics); });
  // Last, since the exporter may be slow to answer.
  Json incident = dcgm_.join(alarm.to_json());
  problems.insert(dcgm_.errors().begin(), dcgm_.errors().end());
  if (config_.incidents) attempt([&] { open_alarm_lines(*config_.incidents).append(incident); });
  return incident;
}

void AlarmFiles::read_metrics(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, std::size_t{256} << 20U);
  if (!text.empty() && !text.starts_with(fmt::format("# HELP {} ", kAlarmCount))) {
    throw InputError(path.string() + ": already exists, and does not hold ringfault's metrics");
  }
  for (const prometheus::Sample& sample : prometheus::parse(text, path)) {
    if (sample.name == kAlarmCount) series_[sample.labels].count = sample.value;
    if (sample.name == kAlarmTime) series_[sample.labels].last_time = sample.value;
  }
}

// Whole or not at all, as node_exporter's textfile collector needs. That also refuses a sample's
// own timestamp, so the time is a metric.
void AlarmFiles::write_metrics(const std::filesystem::path& path) const {
  std::string counts = fmt::format(
      "# HELP {0} Alarms, by check and by the GPU that they blame.\n# TYPE {0} counter\n",
      kAlarmCount);
  std::string times =
      fmt::format("# HELP {0} When the last of them was raised.\n# TYPE {0} gauge\n", kAlarmTime);
  for (const auto& [labels, series] : series_) {
    counts += prometheus::line_of(kAlarmCount, labels, series.count);
    times += prometheus::line_of(kAlarmTime, labels, series.last_time);
  }
  const std::string text = counts + times;
  OutputFile output(path, Overwrite::allow);
  output.file().write(0, std::as_bytes(std::span(text)));
  output.commit();
}

}  // namespace ringfault::cluster
