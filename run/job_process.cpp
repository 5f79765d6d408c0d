#include "ringfault/run/job_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/thread_transport.hpp"

namespace ringfault {

JobProcess::JobProcess(const TrainingConfig& config, int threads, const std::string& scenario)
    : group_(join_launched_job(config.timeout)),
      backend_(open_backend(config.backend, config.math, &info_.notes)),
      pool_(group_ ? 1 : std::min(threads, config.cluster.ranks())),
      replicas_in_memory_(config.cluster.ranks()) {
  // Later than the roll call, at which the others name a process whose GPU hangs.
  backend_->set_deadline(config.timeout + Duration(10));
  if (!group_) {
    if (config.ring.carrier == RingOptions::Carrier::nccl) {
      throw RunError(
          fmt::format("{}: NCCL needs one process per GPU; start {} with mpirun, srun or torchrun",
                      config.ring.origin, config.cluster.gpus()));
    }
    transport_ = std::make_unique<ThreadTransport>(pool_);
    // Before anything is set up for each rank.
    Trainer::check_memory(config, machine());
    note_unused_faults();
    return;
  }
  if (group_->size() != config.cluster.gpus()) {
    throw InputError(fmt::format(
        "{}: {} processes were started, but the cluster needs {}: one for each of {} ranks, and {} "
        "for cluster.spare_nodes = {}",
        config.cluster_origin, group_->size(), config.cluster.gpus(), config.cluster.ranks(),
        config.cluster.gpus() - config.cluster.ranks(), config.cluster.spare_nodes));
  }
  placement_.emplace(config.cluster);
  find_places(config);
  group_->describe_with([this](int process) { return describe(process); });
  require_same_input(config, scenario);
  // With `auto`, a host that has lost its GPU would otherwise go on with its CPU unnoticed.
  require_alike(backend_->name(), "runs on");
  // Another type of GPU gives other bits, which an audit would take for a fault.
  if (!backend_->exact()) require_alike(backend_->description(), "runs the fast path on");
  choose_transport(config);
  has_nccl_faults_ = !std::ranges::max(group_->gather_texts(has_nccl_faults_ ? "set" : "")).empty();
  note_unused_faults();
}

void JobProcess::note_unused_faults() {
  if (!has_nccl_faults_ || nccl_ != nullptr) return;
  info_.notes.emplace_back(
      "RINGFAULT_FAULTS is set, but this job does not use NCCL, so none of those faults can fire");
}

// The processes of a host take its GPUs in turn.
void JobProcess::find_places(const TrainingConfig& config) {
  const std::vector<std::string> hosts = group_->gather_texts(host_name());
  const std::string& host = hosts[group_->index()];
  const std::vector<std::string> pieces = backend_->hardware();
  const auto piece =
      std::count(hosts.begin(), hosts.begin() + group_->index(), host) % std::ssize(pieces);
  backend_->use_only(static_cast<int>(piece));
  const std::vector<std::string> hardware = group_->gather_texts(pieces[piece]);

  const std::vector<std::string> names = group_->gather_texts(node_name());

  info_.transport = group_->description();
  replicas_in_memory_ = 0;
  for (int process = 0; process < group_->size(); ++process) {
    info_.processes.push_back(
        {config.cluster.first_gpu_of(process), hosts[process], hardware[process], names[process]});
    replicas_in_memory_ += hosts[process] == host && hardware[process] == pieces[piece] ? 1 : 0;
  }
  if (const auto doubt = doubt_about(info_.processes)) info_.notes.push_back(*doubt);
}

void JobProcess::require_alike(const std::string& own, const char* verb) {
  const std::vector<std::string> all = group_->gather_texts(own);
  for (int process = 1; process < group_->size(); ++process) {
    if (all[process] == all.front()) continue;
    throw RunError(fmt::format("{0} {1} {2}, but {3} {1} {4}", describe(0), verb, all.front(),
                               describe(process), all[process]));
  }
}

// A stale copy of a file on one host would look just like a bad GPU there.
void JobProcess::require_same_input(const TrainingConfig& config, const std::string& scenario) {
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
  require_alike(hex(config.dataset.corpus().fingerprint()), "has data of fingerprint");
}

void JobProcess::while_waiting(std::function<void()> action) {
  if (group_) group_->while_waiting(std::move(action));
}

void JobProcess::choose_transport(const TrainingConfig& config) {
  using enum RingOptions::Carrier;
  const RingOptions::Carrier carrier = config.ring.carrier;
  if (carrier == nccl || (carrier == automatic && backend_->name() == "cuda")) {
    const std::string obstacle = obstacle_to_nccl(carrier);
    if (obstacle.empty()) {
      const nccl::Library& library = nccl::Library::get();
      require_alike(library.version, "has NCCL");
      info_.nccl = {library.version, library.path, config.ring.native};
      auto transport = std::make_unique<NcclTransport>(*group_, config.cluster, config.ring.native);
      nccl_ = transport.get();
      transport_ = std::move(transport);
      return;
    }
    if (carrier == nccl) throw RunError(fmt::format("{}: {}", config.ring.origin, obstacle));
    info_.notes.push_back("the ring goes through host memory, not NCCL: " + obstacle);
  }
  transport_ = std::make_unique<ProcessTransport>(*group_, config.cluster);
}

// Empty if there is none. All processes come to the same answer.
std::string JobProcess::obstacle_to_nccl(RingOptions::Carrier carrier) {
  // NCCL can use the emulator's memory only over the tests' stand-in for CUDA, which names it.
  if (backend_->name() == "cpu" || (backend_->name() != "cuda" && !environment("RINGFAULT_NCCL"))) {
    return "NCCL needs GPUs, and this job runs on " + backend_->name();
  }
  std::set<std::pair<std::string, std::string>> gpus;
  for (const PeerInfo& place : info_.processes) {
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

void JobProcess::on_step(const StepRecord& record) {
  if (record.rollback != nullptr && placement_) record.rollback->apply_to(*placement_);
}

void JobProcess::on_resume(const RunResult& so_far) {
  for (const Rollback& rollback : so_far.recoveries) on_step({.rollback = &rollback});
}

std::vector<std::string> JobProcess::node_names() const {
  if (info_.processes.empty()) return {node_name()};
  std::vector<std::string> names;
  names.reserve(info_.processes.size());
  for (const PeerInfo& place : info_.processes) names.push_back(place.node_name);
  return names;
}

std::vector<std::string> JobProcess::machines() const {
  std::vector<PeerInfo> places = info_.processes;
  if (places.empty())
    places.push_back({{}, host_name(), listed(backend_->hardware()), node_name()});
  std::vector<std::string> names;
  for (const PeerInfo& place : places) {
    const std::string& node = place.node_name.empty() ? place.host : place.node_name;
    names.push_back(backend_->name() == "cuda" ? place.hardware : node);
  }
  return names;
}

std::string JobProcess::describe(int process) const {
  const PeerInfo& place = info_.processes[process];
  const std::vector<Rank> ranks =
      placement_ ? placement_->ranks_on(place.gpu.node) : std::vector<Rank>();
  return fmt::format(
      "{} (process {}, node {}, host {})",
      ranks.empty() ? "an idle GPU" : fmt::format("rank {}", ranks[place.gpu.local_index]), process,
      place.gpu.node, place.host);
}

void JobProcess::gather_transports() {
  if (info_.nccl) info_.nccl->transports = nccl_->gather_transports();
}

void JobProcess::finish() {
  if (!group_) return;
  // The leader writes its files first, and only the group's waits can name a process.
  group_->gather_texts("");
  if (nccl_ != nullptr) nccl_->disconnect();
  group_->finish();
}

}  // namespace ringfault
