#include "ringfault/run/operations/operations.hpp"

#include <boost/asio/post.hpp>
#include <fmt/core.h>

#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {

Operations::Operations(const RunConfig& config, std::vector<PeerInfo> places, cluster::Mode mode,
                       bool injected, Warn warn)
    : config_(config),
      places_(std::move(places)),
      placement_(config.training.cluster),
      injected_(injected),
      warn_(std::move(warn)),
      files_(config.operations.alarms) {
  if (!config.operations.nodes) return;
  fleet_.emplace(*config.operations.nodes, mode);
  if (mode == cluster::Mode::dry_run) return;
  fleet_->check_log();
  const std::filesystem::path log = config.operations.nodes->log_path().value_or("");
  if (places_.front().host != places_.back().host && !cluster::is_on_shared_storage(log)) {
    warn_(log.string() +
          " seems to be this machine's own, so a restart on another begins the cap anew");
  }
}

void Operations::on_resume(const RunResult& so_far) {
  for (const Rollback& rollback : so_far.recoveries) rollback.apply_to(placement_);
  // It cannot act again, since the node's name may by now be another machine's.
  if (fleet_ && !so_far.recoveries.empty() && !so_far.recoveries.back().nodes.empty() &&
      so_far.resumed_at == so_far.recoveries.back().resumed_from) {
    warn_(
        "the job last ended just after a blame; `ringfault node status` shows whether that node "
        "was taken out");
  }
}

void Operations::on_step(const StepRecord& record) {
  const cluster::AlarmConfig& alarms = config_.operations.alarms;
  if (!fleet_ && !alarms.log && !alarms.metrics && !alarms.incidents) return;
  // A node that is its own spare is another machine since the restart, and that one is innocent.
  const bool left = record.before_restart && record.rollback != nullptr &&
                    record.rollback->nodes == record.rollback->spares;
  for (const Alarm& alarm : record.alarms) {
    busy_ = true;
    cluster::AlarmReport report = report_of(alarm);
    if (left) report.gpus.clear();
    boost::asio::post(background_, [this, report] { publish(report); });
  }
  if (record.rollback == nullptr && record.stop == nullptr) return;
  const std::vector<Withdrawal> sound =
      record.stop != nullptr ? record.stop->given_back : record.rollback->given_back;
  if (fleet_ && !sound.empty()) boost::asio::post(background_, [this, sound] { uncordon(sound); });
  std::vector<cluster::Target> targets;
  for (const Node node : record.stop != nullptr ? record.stop->nodes : record.rollback->nodes) {
    targets.push_back(target_of(node, record));
  }
  if (fleet_ && !targets.empty() && !left)
    boost::asio::post(background_, [this, targets] { cordon(targets); });
  if (record.rollback != nullptr) record.rollback->apply_to(placement_);
}

const PeerInfo& Operations::place_of(Gpu gpu) const {
  if (places_.size() == 1) return places_.front();
  return places_.at(gpu.node * config_.training.cluster.gpus_per_node + gpu.local_index);
}

cluster::AlarmReport Operations::report_of(const Alarm& alarm) const {
  const Finding& finding = alarm.finding;
  cluster::AlarmReport report{.unix_time = cluster::unix_time(),
                              .step = alarm.step,
                              .check = alarm.check,
                              .kind = finding.kind,
                              .evidence = finding.evidence,
                              .blame = finding.blame.reason,
                              .cleared = finding.cleared,
                              .injected = injected_};
  for (const Rank rank : finding.blame.ranks) {
    const Gpu gpu = placement_.gpus().at(rank);
    const PeerInfo& place = place_of(gpu);
    report.gpus.push_back({rank, gpu.node, place.node_name, cluster::gpu_uuid_in(place.hardware)});
  }
  return report;
}

cluster::Target Operations::target_of(Node node, const StepRecord& record) const {
  const Alarm& alarm = record.alarms.back();
  cluster::Target target{
      .label = fmt::format("node {}", node),
      .doubt = "its pods have no RINGFAULT_NODE_NAME, and no alarms.dcgm lists its GPU",
      .reason = fmt::format("{}blamed by {} in step {}", injected_ ? "drill: " : "", alarm.check,
                            alarm.step)};
  std::set<std::string> names;
  for (int index = 0; index < config_.training.cluster.gpus_per_node; ++index) {
    names.insert(place_of({node, index}).node_name);
  }
  names.erase("");
  target.names.assign(names.begin(), names.end());
  // As when a launcher hands one RINGFAULT_NODE_NAME to all its processes.
  for (const PeerInfo& other : places_) {
    if (other.gpu.node == node || other.host == place_of({node, 0}).host ||
        !names.contains(other.node_name))
      continue;
    target.doubt = fmt::format("it is ambiguous: node {} on the host {} is also called {}",
                               other.gpu.node, other.host, other.node_name);
    target.names.clear();
  }
  target.evidence["node_index"] = node;
  target.evidence["step"] = alarm.step;
  const Rollback* rollback = record.rollback;
  if (record.stop != nullptr && record.stop->prepared) rollback = &*record.stop->prepared;
  if (rollback != nullptr) {
    target.evidence["suspect_from"] = rollback->suspect_from;
    target.evidence["resumed_from"] = rollback->resumed_from;
    if (rollback->retest) target.evidence["fault_repeats"] = rollback->retest->repeats;
    if (rollback->walk && rollback->walk->first_corrupted)
      target.evidence["first_corrupted"] = *rollback->walk->first_corrupted;
  }
  return target;
}

void Operations::publish(const cluster::AlarmReport& alarm) {
  std::set<std::string> problems;
  last_incident_ = files_.publish(alarm, problems);
  for (const std::string& problem : problems) {
    if (problems_.insert(problem).second) warn_(problem);
  }
}

void Operations::cordon(std::vector<cluster::Target> targets) {
  for (cluster::Target& target : targets) {
    target.evidence["alarm"] = last_incident_;
    if (target.names.size() > 1) {
      target.doubt = "it is ambiguous: its processes are on " + listed(target.names);
      target.names.clear();
      continue;
    }
    // The exporter also tells where the GPU is.
    for (const cluster::Json& gpu : last_incident_["gpus"]) {
      if (gpu["node_index"] != target.evidence["node_index"]) continue;
      for (const cluster::Json& host : gpu["dcgm_hosts"]) target.names.push_back(host);
    }
  }
  blamed_.insert(blamed_.end(), targets.begin(), targets.end());
  act({cluster::Action::cordon, targets});
}

void Operations::uncordon(const std::vector<Withdrawal>& sound) {
  for (const Withdrawal& withdrawal : sound) {
    // After a restart, the node's number is another machine's, and only the names tell which it
    // was.
    cluster::Target target{
        .label = fmt::format("node {}", withdrawal.node),
        .doubt = "it was taken out before the restart, under an unknown name",
        .evidence = {{"node_index", withdrawal.node}, {"step", withdrawal.step}}};
    if (withdrawal.names.size() == 1) target.names = withdrawal.names;
    const auto blamed = std::ranges::find_if(blamed_, [&](const cluster::Target& other) {
      return other.evidence["node_index"] == withdrawal.node &&
             other.evidence["step"] == withdrawal.step;
    });
    if (blamed != blamed_.end()) {
      target = *blamed;
      blamed_.erase(blamed);
    }
    target.reason = "the same fault has shown on another node";
    act({cluster::Action::uncordon, {target}});
  }
}

void Operations::act(const cluster::Request& request) {
  if (!fleet_) return;
  std::vector<cluster::Outcome> outcomes;
  try {
    outcomes = fleet_->act(request);
  } catch (const std::exception& error) {
    for (const cluster::Target& target : request.targets) {
      outcomes.push_back({request.action, target, {}, cluster::Result::failed, error.what()});
    }
  }
  for (const cluster::Outcome& outcome : outcomes) {
    if (!outcome.succeeded()) warn_(outcome.summary());
    outcomes_.push_back(outcome);
  }
}

std::vector<cluster::Outcome> Operations::finish(std::vector<cluster::Needed> results) {
  background_.join();
  if (config_.operations.replace && !blamed_.empty()) {
    const auto& folder = config_.training.checkpoints.folder;
    results.insert(results.begin(),
                   {folder ? "the checkpoint folder" : "the temporary checkpoint folder",
                    folder.value_or(environment("TMPDIR").value_or("/tmp"))});
    act({cluster::Action::replace, std::exchange(blamed_, {}), results});
  }
  return outcomes_;
}

}  // namespace ringfault
