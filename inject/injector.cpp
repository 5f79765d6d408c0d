#include "ringfault/inject/injector.hpp"

#include <algorithm>

#include "ringfault/inject/step_counter.hpp"

namespace ringfault {

Injector::Injector(std::vector<Fault> faults, const TrainingConfig& config)
    : faults_(std::move(faults)),
      recorder_(faults_, config.cluster.ranks()),
      work_(faults_, config, recorder_),
      links_(faults_, config.cluster.ranks()),
      checkpoints_(faults_, config, recorder_) {}

void Injector::begin_work(const Work& work) {
  Replica& replica = work.replica;
  const Tensor counter{replica.result.address, 1, DType::f32};
  const auto locate = [&](const Target& target) {
    return is_step_counter(target) ? counter : target.in(replica.states[target.state]);
  };
  const auto strike = [&] {
    for (const Site site : {Site::weight, Site::optimizer}) {
      work_.before_site(work, site, locate);
      work_.after_site(work, site, locate);
    }
  };
  if (std::ranges::none_of(faults_, is_step_counter, &Fault::target)) return strike();
  replica.updates = count_after(replica.device(), counter, replica.updates, strike);
}

void Injector::batch(const Work& work) {
  const auto nowhere = [](const Target& /*target*/) { return Tensor(); };
  work_.before_site(work, Site::data, nowhere);
  work_.after_site(work, Site::data, nowhere);
}

void Injector::operation(const Work& work, const OperationLabel& label, const Operation& operation,
                         NextOperation next) {
  const auto* update = std::get_if<op::Update>(&operation);
  if (update != nullptr) return work_.run_update(work, *update, next);
  if (label.module < 0 || faults_.empty()) return next(operation);
  const auto locate = [&](const Target& target) {
    return target.is_output_of(label) ? label.output : Tensor{};
  };
  constexpr std::array kSites{Site::unit, Site::activation, Site::backward, Site::nonlinear};
  for (const Site site : kSites) work_.before_site(work, site, locate);
  next(operation);
  for (const Site site : kSites)
    work_.after_site(work, site, locate, std::get_if<op::MatMul>(&operation));
}

void Injector::between_passes(const Work& work, Next next) {
  const auto locate = [&](const Target& target) {
    return work.replica.pass->saved_input(target.tensor);
  };
  work_.before_site(work, Site::saved, locate);
  next();
  work_.after_site(work, Site::saved, locate);
}

void Injector::pass(const Work& work, Tensor gradient, Next next) {
  const auto locate = [&](const Target& target) { return target.in(gradient); };
  work_.before_site(work, Site::gradient, locate);
  next();
  work_.after_site(work, Site::gradient, locate);
}

void Injector::all_reduce(Step step, Trainer& trainer, Next next) {
  links_.begin_all_reduce(step, trainer.placement());
  work_.arrange(trainer.ring(), trainer.placement().ranks());
  const auto needs_replicas = [](const Fault& fault) {
    return fault.defect || fault.site == Site::bucket;
  };
  if (std::ranges::none_of(faults_, needs_replicas)) return next();
  trainer.for_each_replica([&](Replica& replica, Rank rank) {
    const Work work = trainer.work_on(rank, step);
    const auto locate = [&](const Target& target) { return target.in(replica.gradient); };
    work_.before_site(work, Site::bucket, locate);
    work_.after_site(work, Site::bucket, locate);
    for (const Site site : {Site::reduced, Site::teardown}) work_.before_site(work, site, locate);
  });
  next();
}

void Injector::delivered(Step step, const Message& message) {
  if (faults_.empty()) return;
  InjectionRecorder::Pending& pending = recorder_.on_rank((message.sender + 1) % recorder_.ranks());
  links_.delivered(step, message, [&](int fault, const ElementChange* element, std::int64_t bits) {
    // An all-reduce is one firing, however many of its messages are hit.
    if (pending.latest(fault) == nullptr) pending.firings.push_back({fault});
    if (element != nullptr)
      return recorder_.add(pending,
                           {fault, step, message.from.gpu, message.sender, false, *element});
    InjectionRecorder::Firing& firing = *pending.latest(fault);
    firing.elements += bits;
    firing.changed += bits;
  });
}

void Injector::reduced(const Work& work) {
  for (const Site site : {Site::reduced, Site::teardown})
    work_.after_site(work, site,
                     [&](const Target& target) { return target.in(work.replica.gradient); });
}

void Injector::update(const Work& work, Next next) {
  const auto locate = [&](const Target& target) { return target.in(work.replica.weights()); };
  for (const Site site : {Site::clip, Site::rows, Site::update})
    work_.before_site(work, site, locate);
  next();
  for (const Site site : {Site::clip, Site::rows, Site::update})
    work_.after_site(work, site, locate);
}

void Injector::checkpoint(Step step, Next next) {
  checkpoints_.begin(step);
  next();
}

void Injector::retire(Node node) {
  for (Fault& fault : faults_) {
    if (fault.scope == Scope::hardware && fault.site != Site::checkpoint && fault.gpu.node == node)
      fault.trigger.state().retired = true;
  }
}

void Injector::regroup(const Placement& placement) {
  recorder_.resize(placement.ranks());
  work_.resize(placement.ranks());
  for (Fault& fault : faults_) {
    if (!fault.link) continue;
    if (fault.scope == Scope::hardware)
      fault.rank = static_cast<Rank>(std::ranges::find(placement.gpus(), fault.gpu) -
                                     placement.gpus().begin());
    if (fault.rank >= placement.ranks()) fault.trigger.state().retired = true;
  }
}

Injector::State Injector::state(Transport& transport) const {
  State state{.tallies = tallies(), .injections = injections(), .ports = ports()};
  for (const Fault& fault : faults_) {
    // Only the process of a fault's GPU counts that GPU's work.
    Trigger::State& trigger = state.triggers.emplace_back(fault.trigger.state());
    transport.broadcast(std::as_writable_bytes(std::span(&trigger, 1)), fault.gpu);
  }
  return state;
}

void Injector::restore(State state) {
  for (std::size_t i = 0; i < faults_.size(); ++i)
    faults_[i].trigger.state() = state.triggers.at(i);
  recorder_.restore(std::move(state.tallies), std::move(state.injections));
  links_.restore(std::move(state.ports));
}

std::span<const Injection> Injector::collect(Trainer& trainer) {
  if (faults_.empty()) return {};
  links_.collect(trainer);
  return recorder_.collect(trainer, checkpoints_.end());
}

}  // namespace ringfault
