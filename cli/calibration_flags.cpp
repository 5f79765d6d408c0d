#include "ringfault/cli/calibration_flags.hpp"

#include <fmt/core.h>

#include <cctype>
#include <functional>
#include <set>

#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

sim::GivenRanks given_ranks(const Arguments& arguments) {
  sim::GivenRanks given;
  if (const auto ranks = arguments.whole_number("ranks", {2, 1e6}))
    given.ranks = static_cast<int>(*ranks);
  if (const auto nodes = arguments.whole_number("nodes", {1, given.ranks ? *given.ranks : 1e6}))
    given.nodes = static_cast<int>(*nodes);
  return given;
}

std::vector<sim::NcclTestsLog> read_logs(const std::vector<std::string>& paths,
                                         sim::GivenRanks given) {
  std::vector<sim::NcclTestsLog> logs;
  logs.reserve(paths.size());
  for (const std::string& path : paths) logs.push_back(sim::NcclTestsLog::read(path, given));
  return logs;
}

// A log names its GPUs in full, as in "NVIDIA A100-SXM4-40GB".
void warn_of_other_gpus(const sim::Calibration& calibration, const std::string& preset,
                        std::vector<std::string>& notes) {
  std::string chip = preset.substr(0, preset.find('-'));
  for (char& letter : chip) letter = static_cast<char>(std::toupper(letter));
  std::set<std::string> told;
  for (const sim::CollectiveTable& table : calibration.tables) {
    if (table.gpu.empty() || table.gpu.find(chip) != std::string::npos ||
        !told.insert(table.gpu).second)
      continue;
    notes.push_back(fmt::format(
        "{} was measured on the GPU {}, but cluster.gpu is {}, so this job's collectives get "
        "another machine's speed",
        table.file, printable(table.gpu), preset));
  }
}

}  // namespace

void CalibrationFlags::add_to(Arguments& arguments) {
  arguments.add_repeated(
      "calibrate", "FILE",
      "fit the speed of the collectives to this log of nccl-tests; may be repeated");
  arguments.add_repeated("against", "FILE",
                         "report how well the fit predicts this other log; may be repeated");
  arguments.add_option(
      "ranks", "N",
      "the logs of --calibrate had N ranks; needed only if they do not list their ranks");
  arguments.add_option("nodes", "N", "those logs had N nodes");
}

CalibrationFlags::CalibrationFlags(const Arguments& arguments) : arguments_(arguments) {
  if (!arguments.has("calibrate")) {
    arguments.forbid({"against", "ranks", "nodes"}, "needs --calibrate");
    return;
  }
  const auto fitted = read_logs(arguments.texts("calibrate"), given_ranks(arguments));
  const sim::Json in_fitted = tell_of_corruption(fitted);
  const auto against = read_logs(arguments.texts("against"), {});
  const sim::Json in_against = tell_of_corruption(against);
  json_ = sim::to_json(calibration_.emplace(fitted), against);
  json_["corruption"] = in_fitted;
  if (!against.empty()) json_["against"]["corruption"] = in_against;
  print_notes(json_.at("notes"));
}

sim::Json CalibrationFlags::tell_of_corruption(const std::vector<sim::NcclTestsLog>& logs) {
  sim::Json first;
  for (const sim::NcclTestsLog& log : logs) {
    if (log.corruption.empty()) continue;
    fmt::print(
        arguments_.has("json") ? stderr : stdout,
        "{}.\nThat is silent data corruption: find its cause before you train on these nodes.\n\n",
        printable(log.corruption));
    std::fflush(stdout);
    corrupted_ = true;
    if (first.is_null()) first = log.corruption;
  }
  return first;
}

std::string CalibrationFlags::taken() const {
  if (!calibration_) return "";
  const auto files_of = [this](bool one_node) {
    std::set<std::string> files;
    for (const sim::CollectiveTable& table : calibration_->tables) {
      if ((table.nodes == 1) == one_node) files.insert(table.file);
    }
    return listed({files.begin(), files.end()});
  };
  std::vector<std::string> parts;
  if (const auto rate = calibration_->network_rate)
    parts.push_back(
        fmt::format("the network, {:.4g} GB/s a node, from {}", *rate / 1e9, files_of(false)));
  if (const auto rate = calibration_->nvlink_rate)
    parts.push_back(fmt::format("NVLink, {:.4g} GB/s, from {}", *rate / 1e9, files_of(true)));
  return listed(parts) + (calibration_->network_rate ? "" : "; the network is the scenario's");
}

sim::SimConfig CalibrationFlags::read_config(Document& document, Reader reader) const {
  if (!calibration_) return sim::SimConfig::read(document, reader);
  const bool is_flat =
      sim::Topology::read_collective(document.root(), true) == sim::Collective::ring;
  const std::vector<std::string> notes =
      is_flat ? set_flat_ring(document, *calibration_) : std::vector<std::string>();
  sim::SimConfig config = sim::SimConfig::read(
      document, reader, std::bind_front(&sim::Calibration::applied_to, &*calibration_));
  config.notes.insert(config.notes.end(), notes.begin(), notes.end());
  if (is_flat && (config.topology.network().framing || config.topology.gpus_per_nic() > 1)) {
    arguments_.fail(
        "--calibrate gives a flat ring's payload rate, which already holds the NICs and framing "
        "of the measured cluster; leave out network.nics_per_node and network.framing");
  }
  if (config.gpu && document.root().table("cluster").has("gpu"))
    warn_of_other_gpus(*calibration_, config.gpu->name, config.notes);
  return config;
}

std::vector<std::string> CalibrationFlags::set_flat_ring(
    Document& document, const sim::Calibration& calibration) const {
  const std::optional<sim::FlatRing>& ring = calibration.flat_ring;
  if (!ring) {
    arguments_.fail(calibration.main_table().file +
                    ": measures one node's NVLink, and this scenario's ring runs over the network; "
                    "calibrate with a table of several nodes");
  }
  const Table network = document.root().table("network");
  const bool overridden = network.has("latency") || network.has("bandwidth");
  document.set(fmt::format("network.latency={}s", ring->latency.count()), "--calibrate");
  document.set(fmt::format("network.bandwidth={}B/s", ring->bytes_per_second), "--calibrate");
  if (!overridden) return {};
  return {"--calibrate replaces the scenario's latency and bandwidth"};
}

}  // namespace ringfault::cli
