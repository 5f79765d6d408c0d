#include <fmt/core.h>

#include "ringfault/cluster/alarm_files.hpp"
#include "ringfault/cluster/fleet.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/python/native/guard/bindings.hpp"
#include "ringfault/python/native/guard/guard_settings.hpp"

namespace ringfault::python {
namespace {

using Lines = std::vector<std::string>;

// Tells the cluster around a job of its alarms, as [alarms] and [nodes] ask.
class Responder {
 public:
  // A rank, its node's number and name, and its device's name.
  using Suspect = std::tuple<int, int, std::string, std::string>;

  Responder(const GuardSettings& settings, bool execute, bool injected)
      : config_(settings.operations), injected_(injected), files_(config_.alarms) {
    if (!config_.nodes) return;
    fleet_.emplace(*config_.nodes, execute ? cluster::Mode::execute : cluster::Mode::dry_run);
    if (execute) fleet_->check_log();
  }

  // Returns what could not be written.
  Lines publish(const nb::object& alarm, const std::vector<Suspect>& suspects) {
    const auto text = [&](const char* field) { return nb::cast<std::string>(alarm.attr(field)); };
    last_ = {.unix_time = cluster::unix_time(),
             .step = nb::cast<std::int64_t>(alarm.attr("step")),
             .check = text("check"),
             .kind = text("kind"),
             .evidence = text("evidence"),
             .blame = text("reason"),
             .cleared = nb::cast<bool>(alarm.attr("cleared")),
             .injected = injected_};
    for (const auto& [rank, index, node, device] : suspects)
      last_.gpus.push_back({rank, index, node, cluster::gpu_uuid_in(device)});
    std::set<std::string> problems;
    incident_ = files_.publish(last_, problems);
    return {problems.begin(), problems.end()};
  }

  // Takes out the nodes of the alarm that was published last. Returns a line for each outcome, and
  // one for each of its commands.
  Lines take_out(const std::vector<std::filesystem::path>& needed) {
    if (!fleet_ || last_.gpus.empty()) return {};
    cluster::Request request{cluster::Action::cordon, targets()};
    Lines lines;
    for (const cluster::Outcome& outcome : act(request, lines)) {
      if (outcome.result == cluster::Result::done || outcome.may_yet_happen)
        cordoned_.push_back(outcome.node.name);
    }
    if (!config_.replace) return lines;
    request.action = cluster::Action::replace;
    for (const auto& path : needed) request.needed.push_back({"what the restart needs", path});
    act(request, lines);
    return lines;
  }

  // The nodes that take_out has cordoned. A node that was cordoned before is not among them.
  const Lines& cordoned() const { return cordoned_; }

  // Uncordons nodes whose blame is withdrawn. Returns lines as take_out does.
  Lines give_back(const Lines& names, const std::string& reason) const {
    if (!fleet_ || names.empty()) return {};
    cluster::Request request{cluster::Action::uncordon};
    for (const std::string& name : names) {
      request.targets.push_back(
          {.label = name, .names = {name}, .reason = (injected_ ? "drill: " : "") + reason});
    }
    Lines lines;
    act(request, lines);
    return lines;
  }

 private:
  std::vector<cluster::Target> targets() const {
    std::map<std::string, cluster::Target> by_node;
    for (std::size_t i = 0; i < last_.gpus.size(); ++i) {
      const cluster::BlamedGpu& gpu = last_.gpus[i];
      const std::string label =
          gpu.node.empty() ? fmt::format("node {}", gpu.node_index) : gpu.node;
      cluster::Target target{
          .label = label,
          .doubt = "it has no RINGFAULT_NODE_NAME of its own, and no alarms.dcgm lists its GPU",
          .reason = fmt::format("{}blamed by {} in step {}", injected_ ? "drill: " : "",
                                last_.check, last_.step)};
      if (!gpu.node.empty()) target.names.push_back(gpu.node);
      // The exporter also tells where the GPU is.
      for (const cluster::Json& host : incident_.at("gpus").at(i).at("dcgm_hosts"))
        target.names.push_back(host);
      target.evidence["node_index"] = gpu.node_index;
      target.evidence["alarm"] = incident_;
      by_node.emplace(label, target);
    }
    std::vector<cluster::Target> targets;
    targets.reserve(by_node.size());
    for (const auto& [label, target] : by_node) targets.push_back(target);
    return targets;
  }

  std::vector<cluster::Outcome> act(const cluster::Request& request, Lines& lines) const {
    std::vector<cluster::Outcome> outcomes = fleet_->act(request);
    for (const cluster::Outcome& outcome : outcomes) {
      lines.push_back(outcome.summary());
      for (const CommandLine& command : outcome.commands)
        lines.push_back("  " + shell_quoted(command));
    }
    return outcomes;
  }

  OperationsConfig config_;
  bool injected_;
  cluster::AlarmFiles files_;
  std::optional<cluster::Fleet> fleet_;
  cluster::AlarmReport last_;
  cluster::Json incident_;
  Lines cordoned_;
};

void append_json_line(const std::filesystem::path& path, const std::string& object) {
  constexpr Duration kPatience{10};
  cluster::Json entry{{"time", cluster::utc_text(cluster::unix_time())}};
  entry.update(cluster::Json::parse(object));
  cluster::JsonLines(path, cluster::JsonLines::Locking::where_possible, kPatience).append(entry);
}

Lines read_json_lines(const std::filesystem::path& path) {
  Lines lines;
  cluster::JsonLines::read(
      path, [&](const cluster::Json& entry) { lines.push_back(cluster::one_line(entry)); });
  return lines;
}

}  // namespace

void bind_responder(nb::module_& module) {
  nb::class_<Responder>(module, "Responder")
      .def(nb::init<const GuardSettings&, bool, bool>())
      .def("publish", &Responder::publish)
      .def("take_out", &Responder::take_out)
      .def("cordoned", &Responder::cordoned)
      .def("give_back", &Responder::give_back);
  module.def("append_json_line", append_json_line);
  module.def("read_json_lines", read_json_lines);
  module.def("node_name", node_name);
  module.def("is_on_shared_storage", cluster::is_on_shared_storage);
}

}  // namespace ringfault::python
