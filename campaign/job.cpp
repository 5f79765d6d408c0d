#include "ringfault/campaign/job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "ringfault/net/process_transport.hpp"
#include "ringfault/net/thread_transport.hpp"

namespace ringfault {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> gather_texts(ProcessGroup& group, const std::string& own) {
  using Field = std::array<char, 256>;
  Field field{};
  own.copy(field.data(), field.size() - 1);
  std::vector<Field> fields(group.size());
  group.all_gather(std::as_bytes(std::span(field)), std::as_writable_bytes(std::span(fields)));
  std::vector<std::string> texts;
  texts.reserve(fields.size());
  for (const Field& text : fields) texts.emplace_back(text.data());
  return texts;
}

}  // namespace

Job::Job(const TrainingPlan& plan, int threads)
    : group_(join_launched_job(plan.timeout)),
      backend_(open_backend(plan.backend)),
      pool_(group_ ? 1 : std::min(threads, plan.cluster.ranks())),
      replicas_in_memory_(plan.cluster.ranks()) {
  if (!group_) {
    transport_ = std::make_unique<ThreadTransport>(pool_);
    return;
  }
  if (group_->size() != plan.cluster.gpus()) {
    throw InputError(
        fmt::format("{}: {} processes were started, but the cluster needs {}: one for each of {} "
                    "ranks, and {} for "
                    "cluster.spare_nodes = {}",
                    plan.cluster_origin, group_->size(), plan.cluster.gpus(), plan.cluster.ranks(),
                    plan.cluster.gpus() - plan.cluster.ranks(), plan.cluster.spare_nodes));
  }
  placement_.emplace(plan.cluster);
  transport_ = std::make_unique<ProcessTransport>(*group_, plan.cluster);
  find_places(plan);
  group_->describe_with([this](int process) { return describe(process); });
}

// The processes of a host take its GPUs in turn.
void Job::find_places(const TrainingPlan& plan) {
  const std::vector<std::string> hosts = gather_texts(*group_, host_name());
  const std::string& host = hosts[group_->index()];
  const std::vector<std::string> pieces = backend_->hardware();
  const auto piece =
      std::count(hosts.begin(), hosts.begin() + group_->index(), host) % std::ssize(pieces);
  backend_->use_only(static_cast<int>(piece));
  const std::vector<std::string> hardware = gather_texts(*group_, pieces[piece]);
  const std::vector<std::string> devices = gather_texts(*group_, backend_->name());

  whereabouts_.transport = group_->description();
  replicas_in_memory_ = 0;
  for (int process = 0; process < group_->size(); ++process) {
    whereabouts_.processes.push_back(
        {plan.cluster.first_gpu_of(process), hosts[process], hardware[process]});
    replicas_in_memory_ += hosts[process] == host && hardware[process] == pieces[piece] ? 1 : 0;
    // With `auto`, a host that has lost its GPU would otherwise go on with its CPU unnoticed.
    if (devices[process] != devices.front()) {
      throw RunError(fmt::format("process 0 runs on {}, but process {} on {} runs on {}",
                                 devices.front(), process, hosts[process], devices[process]));
    }
  }
}

void Job::on_step(const StepRecord& record) {
  if (record.rollback == nullptr || !placement_) return;
  for (const Node node : record.rollback->nodes) placement_->replace(node);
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

void Job::finish() {
  if (group_) group_->finish();
}

}  // namespace ringfault
