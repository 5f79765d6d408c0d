#include "ringfault/inject/work_injector.hpp"

#include "ringfault/inject/product_output.hpp"

namespace ringfault {

WorkInjector::WorkInjector(std::vector<Fault>& faults, const TrainingConfig& config,
                           InjectionRecorder& recorder)
    : faults_(faults), config_(config), recorder_(recorder), defects_(recorder.ranks()) {
  for (Fault& fault : faults) rules_.emplace_back(fault, FiringRule::Processes::lockstep);
}

void WorkInjector::begin_step(Step step) {
  for (FiringRule& rule : rules_) rule.begin_step(step, recorder_.ranks());
}

Execution WorkInjector::execution_of(int fault, const Work& work) const {
  return {work.step, work.rank, work.holder, work.audit, work.gpu == faults_[fault].gpu};
}

bool WorkInjector::applies(int fault, const Work& work) const {
  return !faults_[fault].strikes_nothing() && rules_[fault].applies(execution_of(fault, work));
}

bool WorkInjector::is_at(int fault, const Work& work, Site site, Locate locate) const {
  if (faults_[fault].site != site || !applies(fault, work)) return false;
  return !names_a_module(site) ||
         std::ranges::any_of(faults_[fault].targets(),
                             [&](const Target& target) { return !locate(target).empty(); });
}

std::optional<std::int64_t> WorkInjector::fire(int fault, const Work& work) {
  const auto occasion = rules_[fault].fire(execution_of(fault, work));
  if (occasion) recorder_.on_rank(work.holder).firings.push_back({fault});
  return occasion;
}

SiteContext WorkInjector::context_of(int fault, const Work& work, Locate locate) {
  return {.fault = faults_[fault],
          .cause = {fault, work.step, work.gpu, work.rank, work.audit},
          .config = config_,
          .device = work.replica.device(),
          .locate = locate,
          .recorder = recorder_,
          .pending = recorder_.on_rank(work.holder),
          .hold_graph = hold_graph_,
          .replica = &work.replica,
          .holder = work.holder};
}

WorkInjector::DefectOnNode& WorkInjector::defect_on(int fault, const Work& work) {
  return defects_[work.holder][{fault, work.gpu.node, work.audit}];
}

void WorkInjector::before_site(const Work& work, Site site, Locate locate) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    const Fault& fault = faults_[i];
    if (!fault.defect || !is_at(i, work, site, locate)) continue;
    DefectOnNode& defect = defect_on(i, work);
    // An audit keeps no values from earlier steps.
    if (work.audit) defect.kept.values.clear();
    defect.open = true;
    defect.fires = fire(i, work).has_value();
    const Device::Uncounted instrument(work.replica.device());
    const SiteContext context = context_of(i, work, locate);
    context.call_defect(defect.kept, defect.fires,
                        [&](const DefectCall& call) { fault.defect->before(call); });
  }
}

void WorkInjector::after_site(const Work& work, Site site, Locate locate,
                              const op::MatMul* product) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    if (!is_at(i, work, site, locate)) continue;
    const Fault& fault = faults_[i];
    const Device::Uncounted instrument(work.replica.device());
    const SiteContext context = context_of(i, work, locate);
    if (fault.defect) {
      DefectOnNode& defect = defect_on(i, work);
      defect.open = false;
      context.call_defect(defect.kept, defect.fires, [&](const DefectCall& call) {
        change_output(context.device, product, [&] { fault.defect->after(call); });
      });
    } else if (const auto occasion = fire(i, work)) {
      change_output(context.device, product, [&] { context.corrupt(*occasion); });
    }
  }
}

// This goes through the faults twice. The defects at the site `update` have their turn in the
// second round: they may take the update off the device, so they must see what the others did to
// it.
void WorkInjector::run_update_from(int first_turn, const Work& work, const op::Update& update,
                                   Tap::NextOperation next) {
  const auto count = static_cast<int>(faults_.size());
  for (int turn = first_turn; turn < 2 * count; ++turn) {
    const int i = turn % count;
    const Fault& fault = faults_[i];
    if (!fault.defect || (fault.site == Site::update) != (turn >= count) || !applies(i, work))
      continue;
    DefectOnNode& defect = defect_on(i, work);
    if (!defect.open || !defect.fires) continue;
    const auto locate = [&](const Target& target) { return target.in(work.replica.weights()); };
    const SiteContext context = context_of(i, work, locate);
    return context.call_defect(defect.kept, true, [&](const DefectCall& call) {
      fault.defect->run_update(call, update, [&](const op::Update& passed_on) {
        run_update_from(turn + 1, work, passed_on, next);
      });
    });
  }
  next(update);
}

void WorkInjector::arrange(Ring& ring, int ranks) const {
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    const auto occasion = rules_[i].software_occasion();
    if (faults_[i].defect && occasion) faults_[i].defect->arrange(ring, ranks, *occasion);
  }
}

}  // namespace ringfault
