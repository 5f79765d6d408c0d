#include "ringfault/detect/measure/measurer.hpp"

#include <algorithm>

namespace ringfault {

Measurer::Measurer(Trainer& trainer) : trainer_(trainer), sketches_(trainer) {
  const Layout& layout = trainer.config().layout;
  for (const Module& module : layout.modules) measured_.module_names.push_back(module.name);
  for (const Parameter& parameter : layout.parameters)
    measured_.tensor_names.push_back(parameter.name);
  // So that a step with the default checks allocates nothing.
  const int ranks = trainer.placement().ranks();
  measured_.own.reserve(ranks);
  measured_.reduced.reserve(ranks);
  measured_.weights.reserve(ranks);
}

void Measurer::prepare(const CheckSettings& check) {
  using enum Measurement;
  const auto add = [&](MeasurementSet provides, Stage stage, auto make) {
    const auto is_there = [&](const Slot& slot) { return slot.provides.has_any_of(provides); };
    if (!check.needs().has_any_of(provides) || std::ranges::any_of(probes_, is_there)) return;
    probes_.push_back({provides, stage, make(trainer_, check)});
    if (Tap* tap = probes_.back().probe->tap()) trainer_.taps().attach(*tap);
  };
  add({weights_seal, optimizer_seal, gradient_seal, activations_seal}, Stage::reduced_gradient,
      make_seal_probe);
  add({product_checksums}, Stage::own_gradient, make_product_probe);
  add({recomputed_activations}, Stage::own_gradient, make_recompute_probe);
  add({attention_identities}, Stage::own_gradient, make_attention_probe);
  add({moment_bounds}, Stage::updated_weights, make_moments_probe);
  add({weight_movement}, Stage::updated_weights, make_movement_probe);
}

void Measurer::begin(Step step, MeasurementSet due, MeasurementSet due_next) {
  step_ = step;
  taken_ = {};
  for (const Slot& slot : probes_)
    slot.probe->begin(step, due.has_any_of(slot.provides), due_next.has_any_of(slot.provides));
}

const Measurements& Measurer::take(Stage stage, MeasurementSet wanted) {
  using enum Measurement;
  const auto is_next = [&](Stage its_stage, MeasurementSet provides) {
    if (stage != its_stage || !wanted.has_any_of(provides) || taken_.has_any_of(provides))
      return false;
    taken_.add(provides);
    return true;
  };
  if (is_next(Stage::own_gradient, {own_summary})) measured_.own = trainer_.own_gradients();
  if (is_next(Stage::own_gradient, {own_loss}))
    measured_.losses.assign(trainer_.own_losses().begin(), trainer_.own_losses().end());
  if (is_next(Stage::own_gradient, {own_sketch})) sketches_.sketch_own();
  if (is_next(Stage::reduced_gradient, {reduced_summary})) {
    measured_.reduced.resize(trainer_.readings().size());
    std::ranges::transform(trainer_.readings(), measured_.reduced.begin(), &Readings::gradient);
  }
  if (is_next(Stage::reduced_gradient, {reduced_sketch}))
    sketches_.score_reduced(measured_.reduce_errors);
  if (is_next(Stage::updated_weights, {weights_fingerprint})) {
    trainer_.gather(measured_.weights, [](Replica& replica, Rank /*rank*/) {
      return replica.fingerprint(replica.weights());
    });
  }
  for (const Slot& slot : probes_) {
    if (is_next(slot.stage, slot.provides)) slot.probe->take(step_, measured_);
  }
  return measured_;
}

}  // namespace ringfault
