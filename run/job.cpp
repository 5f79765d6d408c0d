#include "ringfault/run/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/thread_transport.hpp"

namespace ringfault {

Job::Job(const TrainingPlan& plan, int threads, const std::string& scenario)
    : group_(join_launched_job(plan.timeout)),
      backend_(open_backend(plan.backend, plan.math, &whereabouts_.notes)),
      pool_(group_ ? 1 : std::min(threads, plan.cluster.ranks())),
      replicas_in_memory_(plan.cluster.ranks()) {
  // Later than the roll call, at which the others name a process whose GPU hangs.
  backend_->set_deadline(plan.timeout + Duration(10));
  if (!group_) {
    if (plan.ring.carrier == RingOptions::Carrier::nccl) {
      throw RunError(
          fmt::format("{}: NCCL needs one process per GPU; start {} with mpirun, srun or torchrun",
                      plan.ring.origin, plan.cluster.gpus()));
    }
    transport_ = std::make_unique<ThreadTransport>(pool_);
    // Before anything is set up for each rank.
    Trainer::check_memory(plan, machine());
    note_unused_faults();
    return;
  }
  if (group_->size() != plan.cluster.gpus()) {
    throw InputError(fmt::format(
        "{}: {} processes were started, but the cluster needs {}: one for each of {} ranks, and {} "
        "for cluster.spare_nodes = {}",
        plan.cluster_origin, group_->size(), plan.cluster.gpus(), plan.cluster.ranks(),
        plan.cluster.gpus() - plan.cluster.ranks(), plan.cluster.spare_nodes));
  }
  placement_.emplace(plan.cluster);
  find_places(plan);
  group_->describe_with([this](int process) { return describe(process); });
  require_same_input(plan, scenario);
  // With `auto`, a host that has lost its GPU would otherwise go on with its CPU unnoticed.
  require_alike(backend_->name(), "runs on");
  // Another type of GPU gives other bits, which an audit would take for a fault.
  if (!backend_->exact()) require_alike(backend_->description(), "runs the fast path on");
  choose_transport(plan);
  has_nccl_faults_ = !std::ranges::max(group_->gather_texts(has_nccl_faults_ ? "set" : "")).empty();
  note_unused_faults();
}

void Job::note_unused_faults() {
  if (!has_nccl_faults_ || nccl_ != nullptr) return;
  whereabouts_.notes.emplace_back(
      "RINGFAULT_FAULTS is set, but this job does not use NCCL, so none of those faults can fire");
}

// The processes of a host take its GPUs in turn.
void Job::find_places(const TrainingPlan& plan) {
  const std::vector<std::string> hosts = group_->gather_texts(host_name());
  const std::string& host = hosts[group_->index()];
  const std::vector<std::string> pieces = backend_->hardware();
  const auto piece =
      std::count(hosts.begin(), hosts.begin() + group_->index(), host) % std::ssize(pieces);
  backend_->use_only(static_cast<int>(piece));
  const std::vector<std::string> hardware = group_->gather_texts(pieces[piece]);

  const std::vector<std::string> names = group_->gather_texts(node_name());

  whereabouts_.transport = group_->description();
  replicas_in_memory_ = 0;
  for (int process = 0; process < group_->size(); ++process) {
    whereabouts_.processes.push_back(
        {plan.cluster.first_gpu_of(process), hosts[process], hardware[process], names[process]});
    replicas_in_memory_ += hosts[process] == host && hardware[process] == pieces[piece] ? 1 : 0;
  }
  if (const auto doubt = doubt_about(whereabouts_.processes)) whereabouts_.notes.push_back(*doubt);
}

void Job::require_alike(const std::string& own, const char* verb) {
  const std::vector<std::string> all = group_->gather_texts(own);
  for (int process = 1; process < group_->size(); ++process) {
    if (all[process] == all.front()) continue;
    throw RunError(fmt::format("{0} {1} {2}, but {3} {1} {4}", describe(0), verb, all.front(),
                               describe(process), all[process]));
  }
}

// A stale copy of a file on one host would look just like a bad GPU there.
void Job::require_same_input(const TrainingPlan& plan, const std::string& scenario) {
  require_alike(RINGFAULT_VERSION, "has ringfault");
  std::vector<std::string> lines;
  std::string all;
  for (const std::string_view line : split(scenario, '\n')) {
    // Paths may differ from host to host.
    if (line.find("= \"/") != std::string::npos || line.find("= '/") != std::string::npos) continue;
    all += lines.emplace_back(line) + '\n';
  }
  const std::vector<std::string> hashes =
      group_->gather_texts(hex(fingerprint::of(std::as_bytes(std::span(all)))));
  if (std::ranges::count(hashes, hashes.front()) < group_->size()) {
    constexpr std::size_t kMostLinesCompared = 1000;
    lines.resize(kMostLinesCompared);
    for (const std::string& line : lines) require_alike("'" + line + "'", "has in its scenario");
    require_alike(hashes[group_->index()], "has a scenario of fingerprint");
  }
  require_alike(hex(plan.dataset.corpus().fingerprint()), "has data of fingerprint");
}

void Job::while_waiting(std::function<void()> action) {
  if (group_) group_->while_waiting(std::move(action));
}

void Job::choose_transport(const TrainingPlan& plan) {
  using enum RingOptions::Carrier;
  const RingOptions::Carrier carrier = plan.ring.carrier;
  if (carrier == nccl || (carrier == automatic && backend_->name() == "cuda")) {
    const std::string obstacle = obstacle_to_nccl(carrier);
    if (obstacle.empty()) {
      const nccl::Library& library = nccl::Library::get();
      require_alike(library.version, "has NCCL");
      whereabouts_.nccl = {library.version, library.path, plan.ring.native};
      auto transport = std::make_unique<NcclTransport>(*group_, plan.cluster, plan.ring.native);
      nccl_ = transport.get();
      transport_ = std::move(transport);
      return;
    }
    if (carrier == nccl) throw RunError(fmt::format("{}: {}", plan.ring.origin, obstacle));
    whereabouts_.notes.push_back("the ring goes through host memory, not NCCL: " + obstacle);
  }
  transport_ = std::make_unique<ProcessTransport>(*group_, plan.cluster);
}

// Empty if there is none. All processes come to the same answer.
std::string Job::obstacle_to_nccl(RingOptions::Carrier carrier) {
  // NCCL can use the emulator's memory only over the tests' stand-in for CUDA, which names it.
  if (backend_->name() == "cpu" || (backend_->name() != "cuda" && !environment("RINGFAULT_NCCL"))) {
    return "NCCL needs GPUs, and this job runs on " + backend_->name();
  }
  std::set<std::pair<std::string, std::string>> gpus;
  for (const ProcessPlace& place : whereabouts_.processes) {
    if (!gpus.emplace(place.host, place.hardware).second && carrier != RingOptions::Carrier::nccl) {
      return fmt::format("processes on {} share a GPU", place.host);
    }
  }
  std::string own;
  try {
    nccl::Library::get();
  } catch (const RunError& error) {
    own = fmt::format("on {}: {}", host_name(), error.what());
  }
  return std::ranges::max(group_->gather_texts(own));
}

void Job::on_step(const StepRecord& record) {
  if (record.rollback != nullptr && placement_) record.rollback->apply_to(*placement_);
}

void Job::on_resume(const RunResult& so_far) {
  for (const Rollback& rollback : so_far.recoveries) on_step({.rollback = &rollback});
}

std::vector<std::string> Job::node_names() const {
  if (whereabouts_.processes.empty()) return {node_name()};
  std::vector<std::string> names;
  names.reserve(whereabouts_.processes.size());
  for (const ProcessPlace& place : whereabouts_.processes) names.push_back(place.node_name);
  return names;
}

std::vector<std::string> Job::machines() const {
  std::vector<ProcessPlace> places = whereabouts_.processes;
  if (places.empty())
    places.push_back({{}, host_name(), listed(backend_->hardware()), node_name()});
  std::vector<std::string> names;
  for (const ProcessPlace& place : places) {
    const std::string& node = place.node_name.empty() ? place.host : place.node_name;
    names.push_back(backend_->name() == "cuda" ? place.hardware : node);
  }
  return names;
}

std::string Job::describe(int process) const {
  const ProcessPlace& place = whereabouts_.processes[process];
  const std::vector<Rank> ranks =
      placement_ ? placement_->ranks_on(place.gpu.node) : std::vector<Rank>();
  return fmt::format(
      "{} (process {}, node {}, host {})",
      ranks.empty() ? "an idle GPU" : fmt::format("rank {}", ranks[place.gpu.local_index]), process,
      place.gpu.node, place.host);
}

void Job::take_stock() {
  if (whereabouts_.nccl) whereabouts_.nccl->transports = nccl_->gather_transports();
}

void Job::finish() {
  if (!group_) return;
  // The leader writes its files first, and only the group's waits can name a process.
  group_->gather_texts("");
  if (nccl_ != nullptr) nccl_->disconnect();
  group_->finish();
}

}  // namespace ringfault
