#include "ringfault/cli/print/node_report.hpp"

#include <fmt/core.h>

#include "ringfault/cli/print/lines.hpp"

namespace ringfault::cli {

void print_node_outcomes(const std::vector<cluster::Outcome>& outcomes) {
  std::vector<CommandLine> shown;
  for (const cluster::Outcome& outcome : outcomes) {
    print_line("node", outcome.summary());
    for (const CommandLine& command : outcome.commands) {
      // The nodes of a batch share a command.
      if (std::ranges::count(shown, command) > 0) continue;
      shown.push_back(command);
      print_line("", fmt::format("{}: {}",
                                 outcome.result == cluster::Result::dry_run ? "would run" : "ran",
                                 shell_quoted(command)));
    }
  }
}

ExitStatus exit_status_of(const std::vector<cluster::Outcome>& outcomes) {
  ExitStatus worst = ExitStatus::ran;
  for (const cluster::Outcome& outcome : outcomes) {
    if (outcome.succeeded()) continue;
    ExitStatus status = ExitStatus::could_not_run;
    if (outcome.result == cluster::Result::failed_selftest) status = ExitStatus::failed;
    if (outcome.result == cluster::Result::unresolved) status = ExitStatus::bad_input;
    worst = std::max(worst, status);
  }
  return worst;
}

void print_incident(const cluster::Json& incident) {
  const auto shown = [](const cluster::Json& value) {
    if (value.is_null()) return std::string("unknown");
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  print_line("alarm", fmt::format("{}, step {}, {}: {}", shown(incident.at("time")),
                                  shown(incident.at("step")), shown(incident.at("check")),
                                  shown(incident.at("evidence"))));
  for (const cluster::Json& gpu : incident.at("gpus")) {
    const cluster::Json& dcgm = gpu.at("dcgm");
    print_line("", fmt::format("GPU {} on node {}: Xid {}, ECC errors {} single-bit and {} "
                               "double-bit, temperature {}",
                               shown(gpu.at("gpu_uuid")), shown(gpu.at("node")), shown(dcgm["xid"]),
                               shown(dcgm["ecc_single_bit"]), shown(dcgm["ecc_double_bit"]),
                               shown(dcgm["temperature_c"])));
  }
}

}  // namespace ringfault::cli
