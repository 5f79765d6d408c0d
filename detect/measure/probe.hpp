#pragma once

#include <memory>

#include "ringfault/detect/catalog/check_definition.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// Takes one kind of measurement of a trainer's replicas.
class Probe {
 public:
  Probe() = default;
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  virtual ~Probe() = default;

  // For a probe that must watch the step itself.
  virtual Tap* tap() { return nullptr; }
  // At the start of every step: whether it will be asked in this step, and in the next.
  virtual void begin(Step /*step*/, bool /*due*/, bool /*due_next*/) {}
  virtual void take(Step step, Measurements& measured) = 0;
};

// `check` is the first check that needs the measurement.
std::unique_ptr<Probe> make_product_probe(Trainer& trainer, const CheckSettings& check);
std::unique_ptr<Probe> make_recompute_probe(Trainer& trainer, const CheckSettings& check);
std::unique_ptr<Probe> make_attention_probe(Trainer& trainer, const CheckSettings& check);
std::unique_ptr<Probe> make_seal_probe(Trainer& trainer, const CheckSettings& check);
std::unique_ptr<Probe> make_moments_probe(Trainer& trainer, const CheckSettings& check);
std::unique_ptr<Probe> make_movement_probe(Trainer& trainer, const CheckSettings& check);

}  // namespace ringfault
