#include "ringfault/campaign/trial_workers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "ringfault/core/host.hpp"

namespace ringfault {
namespace {

// A worker holds its fault-free run and a trial, or two runs that it times.
constexpr int kTrainersPerWorker = 2;

}  // namespace

Worker::Worker(const TrainingConfig& config, int place, int workers_on_host,
               std::vector<std::string>& notes)
    : backend(open_backend(config.backend, config.math, place == 0 ? &notes : nullptr)) {
  const std::vector<std::string> pieces = backend->hardware();
  const auto count = static_cast<int>(pieces.size());
  backend->use_only(place % count);
  backend->set_deadline(config.timeout);
  replicas = kTrainersPerWorker * config.cluster.ranks() * ((workers_on_host + count - 1) / count);
  name = fmt::format("{}, {}, worker {}", host_name(), pieces[place % count], place);
  Trainer::check_memory(config, machine());
}

TrialWorkers::TrialWorkers(const TrainingConfig& config, int threads)
    : group_(join_launched_job(config.timeout)) {
  if (config.ring.carrier == RingOptions::Carrier::nccl) {
    throw InputError(config.ring.origin +
                     ": a trial runs all its ranks on one device, so it cannot use NCCL");
  }
  if (group_) {
    const std::vector<std::string> hosts = gather(host_name());
    const auto on_host = [&](int end) {
      return static_cast<int>(std::count(hosts.begin(), hosts.begin() + end, host_name()));
    };
    names_ = gather(
        workers_.emplace_back(config, on_host(group_->index()), on_host(group_->size()), notes_)
            .name);
    group_->describe_with(
        [this](int process) { return fmt::format("process {} ({})", process, names_[process]); });
    return;
  }
  const auto backend = open_backend(config.backend, config.math);
  const int count =
      backend->name() == "cuda" ? static_cast<int>(backend->hardware().size()) : threads;
  for (int place = 0; place < count; ++place)
    names_.push_back(workers_.emplace_back(config, place, count, notes_).name);
}

void TrialWorkers::share_out(std::vector<std::int64_t> numbers,
                             const std::vector<std::string>& avoid, Work work, Take take) {
  // Halfway round is the likeliest to be another host.
  std::vector<int> chosen;
  for (const std::string& name : avoid) {
    const auto first = std::ranges::find(names_, name) - names_.begin();
    chosen.push_back(static_cast<int>((first + (names_.size() + 1) / 2) % names_.size()));
  }
  if (group_) return share_out_in_rounds(std::move(numbers), chosen, work, take);
  share_out_locally(numbers, chosen, work, take);
}

void TrialWorkers::share_out_locally(const std::vector<std::int64_t>& numbers,
                                     const std::vector<int>& chosen, Work work, Take take) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::mutex taking;
  const auto count = static_cast<int>(workers_.size());
  ThreadPool(count).for_each(count, [&](int worker) {
    try {
      for (std::size_t own = 0, i = 0;
           !failed && (i = chosen.empty() ? next++ : own++) < numbers.size();) {
        if (!chosen.empty() && chosen[i] != worker) continue;
        const CampaignRecord record = work(workers_[worker], numbers[i]);
        const std::lock_guard lock(taking);
        take(record);
      }
    } catch (...) {
      failed = true;
      throw;
    }
  });
}

// In each round the leader gives every process one number, and then collects the records.
void TrialWorkers::share_out_in_rounds(std::vector<std::int64_t> numbers,
                                       const std::vector<int>& chosen, Work work, Take take) {
  constexpr std::int64_t kNone = -1;
  const int size = group_->size();
  std::vector<std::deque<std::int64_t>> queues(size);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    queues[chosen.empty() ? i % size : chosen[i]].push_back(numbers[i]);
  for (std::vector<std::int64_t> round(size);;) {
    for (int process = 0; process < size; ++process) {
      round[process] = queues[process].empty() ? kNone : queues[process].front();
      if (!queues[process].empty()) queues[process].pop_front();
    }
    group_->broadcast(std::as_writable_bytes(std::span(round)), 0);
    if (std::ranges::count(round, kNone) == size) return;
    const std::int64_t own = round[group_->index()];
    std::string bytes = own == kNone ? "" : encoded(work(workers_.front(), own));
    if (leads() && own != kNone) take(decoded(bytes));
    const std::vector<std::string> sizes = gather(std::to_string(bytes.size()));
    if (!leads())
      group_->send_and_receive(0, std::as_bytes(std::span(bytes)), ProcessGroup::kNobody, {});
    for (int process = 1; leads() && process < size; ++process) {
      bytes.resize(std::stoull(sizes[process]));
      group_->send_and_receive(ProcessGroup::kNobody, {}, process,
                               std::as_writable_bytes(std::span(bytes)));
      if (!bytes.empty()) take(decoded(bytes));
    }
  }
}

void TrialWorkers::finish() {
  if (group_) group_->finish();
}

}  // namespace ringfault
