// The part of Injector that decides whether a fault fires where training has come to, and fires it.
#include <algorithm>

#include "ringfault/inject/injector.hpp"

namespace ringfault {

bool Injector::applies(const Fault& fault, const Work& work) {
  return !fault.strikes_nothing() &&
         (fault.scope == Scope::hardware ? fault.gpu == work.gpu : fault.rank == work.rank);
}

// Only its own GPU's thread gets as far as a hardware fault's trigger, so nothing needs a lock.
std::optional<std::int64_t> Injector::next_occasion(int fault, const Work& work) {
  std::optional<std::int64_t> occasion;
  if (faults_[fault].scope == Scope::hardware) {
    occasion = faults_[fault].trigger.next_occasion(work.step);
    if (occasion) faults_[fault].trigger.spend();
  } else if (faults_[fault].scope == Scope::race) {
    occasion = faults_[fault].trigger.race_in(work.step, work.holder,
                                              race_executions_[fault][work.holder]++, work.audit);
  } else if (software_occasions_[fault]) {
    // A step's work gets the same random bits each time.
    occasion = work.step;
  }
  if (occasion) pending_[work.holder].firings.push_back({fault});
  return occasion;
}

Injector::Scene Injector::scene_of(int fault, const Work& work, Locate locate) {
  return {{fault, work.step, work.gpu, work.rank, work.audit},
          work.replica.device(),
          &work.replica,
          work.holder,
          locate,
          pending_[work.holder]};
}

Injector::Presence& Injector::presence_of(int fault, const Work& work) {
  return presences_[work.holder][{fault, work.gpu.node, work.audit}];
}

void Injector::approach(const Work& work, Site site, Locate locate) {
  for (int i = 0; has_defects_ && i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    if (!fault.defect || fault.target.site != site || !applies(fault, work)) continue;
    if (is_product(site) && locate(fault.target).empty()) continue;
    Presence& presence = presence_of(i, work);
    // An audit has no past of its own.
    if (work.audit) presence.kept.values.clear();
    presence.open = true;
    presence.fires = next_occasion(i, work).has_value();
    const Device::Uncounted instrument(work.replica.device());
    visit(scene_of(i, work, locate), presence, [&](const Visit& it) { fault.defect->before(it); });
  }
}

void Injector::strike(const Work& work, Site site, Locate locate) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    if (fault.target.site != site || !applies(fault, work)) continue;
    if (is_product(site) && locate(fault.target).empty()) continue;
    const Device::Uncounted instrument(work.replica.device());
    if (fault.defect) {
      Presence& presence = presence_of(i, work);
      presence.open = false;
      visit(scene_of(i, work, locate), presence, [&](const Visit& it) { fault.defect->after(it); });
    } else if (const auto occasion = next_occasion(i, work)) {
      corrupt(scene_of(i, work, locate), *occasion);
    }
  }
}

// Those that take the update off the device come last, so that they see what the others did to it.
void Injector::run_update(int first_turn, const Work& work, const op::Update& update,
                          NextOperation next) {
  const auto count = static_cast<int>(faults_.size());
  for (int turn = first_turn; turn < 2 * count; ++turn) {
    const int i = turn % count;
    const Fault& fault = faults_[i];
    if (!fault.defect || (fault.target.site == Site::update) != (turn >= count) ||
        !applies(fault, work))
      continue;
    Presence& presence = presence_of(i, work);
    if (!presence.open || !presence.fires) continue;
    const auto locate = [&](const Target& target) { return target.in(work.replica.weights()); };
    return visit(scene_of(i, work, locate), presence, [&](const Visit& it) {
      fault.defect->run_update(it, update, [&](const op::Update& passed_on) {
        run_update(turn + 1, work, passed_on, next);
      });
    });
  }
  next(update);
}

void Injector::corrupt(const Scene& scene, std::int64_t occasion) {
  const Fault& fault = faults_[scene.cause.fault];
  for (int i = 0; i < std::ssize(fault.targets()); ++i) {
    const Target& target = fault.targets()[i];
    fault.corruption->apply(scene.device, scene.locate(target), target.elements, occasion,
                            [&](const ElementChange& change) { log(scene, i, change); });
  }
}

void Injector::visit(const Scene& scene, Presence& presence,
                     FunctionRef<void(const Visit&)> action) {
  const auto log_here = [&](int target, const ElementChange& change) {
    log(scene, target, change);
  };
  action({plan_, scene.device, scene.replica, scene.holder, faults_[scene.cause.fault].targets(),
          scene.locate, presence.fires, presence.kept, log_here, hold_graph_});
}

void Injector::log(const Scene& scene, int target, const ElementChange& change) {
  const int fault = scene.cause.fault;
  std::vector<Firing>& firings = scene.pending.firings;
  Firing& firing = *std::find_if(firings.rbegin(), firings.rend(),
                                 [&](const Firing& other) { return other.fault == fault; });
  firing.changed += change.changed() ? 1 : 0;
  if (tallies_[fault].listed + ++firing.elements > faults_[fault].log_limit) return;
  Injection& injection = scene.pending.injections.emplace_back(scene.cause);
  injection.element = change;
  injection.target = target;
}

}  // namespace ringfault
