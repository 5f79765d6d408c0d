#pragma once

#include <string>

#include "ringfault/inject/corruption.hpp"
#include "ringfault/train/training_plan.hpp"

namespace ringfault {

enum class Site : std::uint8_t {
  activation,
  backward,
  gradient,
  reduced,
  weight,
  optimizer,
  link,
  checkpoint
};

// By the value of Site.
const std::vector<std::string>& site_names();
Site read_site(const Table& fault);
const std::string& name_of(Site site);

// Where in the model a fault strikes. It is the same every time that the fault fires.
struct Target {
  Site site = Site::gradient;
  DType type = DType::f32;
  std::string name;
  // Into Layout::products for `activation` and `backward`, else into Layout::parameters.
  int tensor = 0;
  // Into Replica::states, for `weight` and `optimizer`; only the latter has a name.
  int state = 0;
  std::string state_name;
  // Of a parameter, in the flat tensor.
  std::int64_t offset = 0;
  Elements elements;

  // Reads `tensor`, `state`, `index`, `count` and `stride`. What is left out is drawn, with every
  // place where the elements fit equally likely. `reaches` tells whether the fault can get at an
  // element of the flat tensor, as it must at one of its own.
  static Target read(const Table& fault, Site site, const TrainingPlan& plan, RandomStream random,
                     FunctionRef<bool(std::int64_t)> reaches);
};

}  // namespace ringfault
