#include "ringfault/inject/injection_recorder.hpp"

#include <algorithm>
#include <utility>

namespace ringfault {

InjectionRecorder::Firing* InjectionRecorder::Pending::latest(int fault) {
  const auto found = std::ranges::find(firings.rbegin(), firings.rend(), fault, &Firing::fault);
  return found == firings.rend() ? nullptr : &*found;
}

void InjectionRecorder::add(Pending& pending, const Injection& injection) const {
  Firing& firing = *pending.latest(injection.fault);
  ++firing.elements;
  firing.changed += injection.element.changed() ? 1 : 0;
  if (tallies_[injection.fault].listed + firing.elements <= faults_[injection.fault].log_limit)
    pending.injections.push_back(injection);
}

bool InjectionRecorder::is_first(const Pending& pending, int fault) const {
  return tallies_[fault].firings == 0 &&
         std::ranges::count(pending.firings, fault, &Firing::fault) == 1;
}

void InjectionRecorder::restore(std::vector<FaultTally> tallies,
                                std::vector<Injection> injections) {
  tallies_ = std::move(tallies);
  injections_ = std::move(injections);
}

void InjectionRecorder::tally(const Pending& pending, std::vector<Injection>& fresh) {
  for (const Firing& firing : pending.firings) {
    FaultTally& tally = tallies_[firing.fault];
    if (tally.firings++ == 0) first_shifts_[firing.fault] = firing.shift;
    tally.elements += firing.elements;
    tally.changed += firing.changed;
    faults_[firing.fault].trigger.spend();
  }
  fresh.insert(fresh.end(), pending.injections.begin(), pending.injections.end());
}

std::span<const Injection> InjectionRecorder::collect(Trainer& trainer, bool with_checkpoint) {
  trainer.gather(sizes_, [&](Replica& /*replica*/, Rank rank) {
    return PendingSize{by_rank_[rank].firings.size(), by_rank_[rank].injections.size()};
  });
  std::vector<Injection> fresh;
  for (Rank rank = 0; rank < ranks(); ++rank) {
    if (sizes_[rank].firings == 0) continue;
    Pending pending = std::exchange(by_rank_[rank], {});
    const auto fetch = [&](auto& list, std::size_t size) {
      list.resize(size);
      trainer.transport().broadcast(std::as_writable_bytes(std::span(list)),
                                    trainer.placement().gpus()[rank]);
    };
    fetch(pending.firings, sizes_[rank].firings);
    fetch(pending.injections, sizes_[rank].injections);
    tally(pending, fresh);
  }
  if (with_checkpoint) {
    trainer.transport().broadcast_list(in_checkpoint_.firings, Transport::kLeader);
    trainer.transport().broadcast_list(in_checkpoint_.injections, Transport::kLeader);
    tally(std::exchange(in_checkpoint_, {}), fresh);
  }
  std::stable_partition(fresh.begin(), fresh.end(),
                        [](const Injection& hit) { return !hit.audit; });
  const std::size_t known = injections_.size();
  for (const Injection& injection : fresh) {
    std::int64_t& listed = tallies_[injection.fault].listed;
    if (listed == faults_[injection.fault].log_limit) continue;
    ++listed;
    injections_.push_back(injection);
  }
  return std::span(injections_).subspan(known);
}

}  // namespace ringfault
