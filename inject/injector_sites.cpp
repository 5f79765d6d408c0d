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

Injector::SiteContext Injector::context_of(int fault, const Work& work, Locate locate) {
  return {{fault, work.step, work.gpu, work.rank, work.audit},
          work.replica.device(),
          &work.replica,
          work.holder,
          locate,
          pending_[work.holder]};
}

Injector::DefectOnNode& Injector::defect_on(int fault, const Work& work) {
  return defects_[work.holder][{fault, work.gpu.node, work.audit}];
}

void Injector::before_site(const Work& work, Site site, Locate locate) {
  for (int i = 0; has_defects_ && i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    if (!fault.defect || fault.target.site != site || !applies(fault, work)) continue;
    if (is_product(site) && locate(fault.target).empty()) continue;
    DefectOnNode& defect = defect_on(i, work);
    // An audit has no past of its own.
    if (work.audit) defect.kept.values.clear();
    defect.open = true;
    defect.fires = next_occasion(i, work).has_value();
    const Device::Uncounted instrument(work.replica.device());
    call(context_of(i, work, locate), defect,
         [&](const DefectCall& it) { fault.defect->before(it); });
  }
}

void Injector::after_site(const Work& work, Site site, Locate locate) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    if (fault.target.site != site || !applies(fault, work)) continue;
    if (is_product(site) && locate(fault.target).empty()) continue;
    const Device::Uncounted instrument(work.replica.device());
    if (fault.defect) {
      DefectOnNode& defect = defect_on(i, work);
      defect.open = false;
      call(context_of(i, work, locate), defect,
           [&](const DefectCall& it) { fault.defect->after(it); });
    } else if (const auto occasion = next_occasion(i, work)) {
      corrupt(context_of(i, work, locate), *occasion);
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
    DefectOnNode& defect = defect_on(i, work);
    if (!defect.open || !defect.fires) continue;
    const auto locate = [&](const Target& target) { return target.in(work.replica.weights()); };
    return call(context_of(i, work, locate), defect, [&](const DefectCall& it) {
      fault.defect->run_update(it, update, [&](const op::Update& passed_on) {
        run_update(turn + 1, work, passed_on, next);
      });
    });
  }
  next(update);
}

void Injector::corrupt(const SiteContext& context, std::int64_t occasion) {
  const Fault& fault = faults_[context.cause.fault];
  for (int i = 0; i < std::ssize(fault.targets()); ++i) {
    const Target& target = fault.targets()[i];
    fault.corruption->apply(context.device, context.locate(target), target.elements, occasion,
                            [&](const ElementChange& change) { log(context, i, change); });
  }
}

void Injector::call(const SiteContext& context, DefectOnNode& defect,
                    FunctionRef<void(const DefectCall&)> action) {
  const auto log_here = [&](int target, const ElementChange& change) {
    log(context, target, change);
  };
  action({config_, context.device, context.replica, context.holder,
          faults_[context.cause.fault].targets(), context.locate, defect.fires, defect.kept,
          log_here, hold_graph_});
}

void Injector::log(const SiteContext& context, int target, const ElementChange& change) {
  const int fault = context.cause.fault;
  std::vector<Firing>& firings = context.pending.firings;
  Firing& firing = *std::find_if(firings.rbegin(), firings.rend(),
                                 [&](const Firing& other) { return other.fault == fault; });
  firing.changed += change.changed() ? 1 : 0;
  if (tallies_[fault].listed + ++firing.elements > faults_[fault].log_limit) return;
  Injection& injection = context.pending.injections.emplace_back(context.cause);
  injection.element = change;
  injection.target = target;
}

}  // namespace ringfault
