#include <fmt/core.h>

#include "ringfault/cli/node_arguments.hpp"
#include "ringfault/cli/print/lines.hpp"
#include "ringfault/cli/print/node_report.hpp"
#include "ringfault/cluster/incident.hpp"
#include "ringfault/core/json_number.hpp"

// The `node` commands that only read.
namespace ringfault::cli {
namespace {

constexpr Arguments::Help kStatusHelp{
    "node status", "[NODE...] ",
    "Shows whether each node is Ready, cordoned or being replaced. It also shows how many nodes\n"
    "ringfault has taken out in the last 24 hours, and how many it may take out. A NODE is a\n"
    "node's name or a GPU's UUID.",
    "  ringfault node status gpu-7 --scheduler slurm\n"
    "  ringfault node status GPU-8c16e996-0000-4000-8000-b48bcd0208ba --scheduler kubernetes \\\n"
    "      --dcgm http://dcgm-exporter:9400/metrics\n"};

constexpr Arguments::Help kIncidentsHelp{
    "node incidents", "ALARMS --dcgm SOURCE ",
    "Shows each alarm beside the Xid, the ECC counts and the temperature of the blamed GPU.\n"
    "ALARMS is the file that a job's key alarms.log names.",
    "  ringfault node incidents alarms.jsonl --dcgm 'http://{node}:9400/metrics'\n"};

std::string state_in_words(const cluster::NodeState& node) {
  std::string text = node.name + (node.instance_id.empty() ? "" : ", " + node.instance_id);
  text += node.ready ? ": Ready" : ": not Ready";
  if (node.cordoned) text += node.cordoned_by_us ? ", cordoned by ringfault" : ", cordoned";
  if (node.being_replaced) text += ", being replaced";
  return node.cordoned && !node.reason.empty() ? text + " (" + node.reason + ")" : text;
}

}  // namespace

ExitStatus node_status_command(const std::vector<std::string>& words) {
  Arguments arguments(kStatusHelp);
  add_node_flags(arguments, cluster::Action::status);
  if (!arguments.parse(words)) return ExitStatus::ran;
  const cluster::Fleet fleet = fleet_of(arguments, cluster::Action::status);
  const cluster::Settings& settings = fleet.settings();
  const std::int64_t taken = cluster::ActionLog(settings, cluster::Mode::dry_run).nodes_taken_out();
  cluster::Json json{{"taken_out", taken},
                     {"max_per_day", settings.max_per_day},
                     {"log", cluster::text_or_null(settings.log_path().value_or(""))},
                     {"nodes", cluster::Json::array()}};
  std::vector<cluster::Outcome> missed;
  for (const cluster::Target& target : targets_of(arguments, settings)) {
    const cluster::Outcome outcome = fleet.resolve(cluster::Action::status, target);
    if (!outcome.is_open()) {
      fmt::print(stderr, "ringfault: {}\n", printable(missed.emplace_back(outcome).summary()));
      continue;
    }
    const cluster::NodeState& node = outcome.node;
    if (!arguments.has("json")) print_line("node", state_in_words(node));
    json["nodes"].push_back({{"target", target.label},
                             {"node", node.name},
                             {"instance_id", cluster::text_or_null(node.instance_id)},
                             {"ready", node.ready},
                             {"cordoned", node.cordoned},
                             {"cordoned_by_ringfault", node.cordoned_by_us},
                             {"being_replaced", node.being_replaced},
                             {"reason", cluster::text_or_null(node.reason)},
                             {"evidence", target.evidence}});
  }
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else {
    print_line("cap", fmt::format("{} of {} taken out in the last 24 hours", taken,
                                  counted(settings.max_per_day, "node")));
  }
  return exit_status_of(missed);
}

ExitStatus node_incidents_command(const std::vector<std::string>& words) {
  Arguments arguments(kIncidentsHelp);
  arguments.add_option("dcgm", "SOURCE",
                       "read dcgm-exporter's metrics from this file, folder or URL, in which "
                       "{node} stands for the blamed node's name");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (arguments.operands().size() != 1) arguments.fail("expected one alarm log");
  const std::string source = arguments.text("dcgm").value_or("");
  if (source.empty())
    arguments.fail("--dcgm is needed, with the file, folder or URL of dcgm-exporter's metrics");

  cluster::DcgmSource dcgm(source);
  cluster::Json incidents = cluster::Json::array();
  cluster::JsonLines::read(arguments.operands().front(), [&](const cluster::Json& alarm) {
    incidents.push_back(dcgm.join(alarm));
    if (!arguments.has("json")) print_incident(incidents.back());
  });
  if (arguments.has("json")) fmt::print("{}\n", dumped({{"incidents", incidents}}));
  std::fflush(stdout);
  for (const std::string& error : dcgm.errors())
    fmt::print(stderr, "ringfault: {}\n", printable(error));
  if (dcgm.errors().empty()) return ExitStatus::ran;
  return cluster::is_url(source) ? ExitStatus::could_not_run : ExitStatus::bad_input;
}

}  // namespace ringfault::cli
