#pragma once

#include <algorithm>
#include <string>

#include "ringfault/inject/element_spec.hpp"
#include "ringfault/inject/site.hpp"
#include "ringfault/train/training_config.hpp"

namespace ringfault {

// The tensors at a site.
struct Candidates {
  std::vector<std::string> names;
  std::vector<std::int64_t> counts;
  // If not empty: whether a fault that names no tensor can draw this one.
  std::vector<bool> drawn;
  // The names of the states that the optimizer keeps per weight, and the optimizer's own name.
  std::vector<std::string> states;
  std::string optimizer = "the optimizer";
};

// Where in the model a fault strikes. It is the same every time that the fault fires.
struct Target {
  // The `state` of a count of steps, which belongs to no tensor.
  static constexpr int kStepCounter = -1;

  Site site = Site::gradient;
  DType type = DType::f32;
  std::string name;
  // The index in Layout::modules or in Layout::parameters, as the site's traits say.
  int tensor = 0;
  // The index in Replica::states. Only a state of the optimizer has a name.
  int state = 0;
  std::string state_name;
  // Where a parameter starts in the flat tensor.
  std::int64_t offset = 0;
  Elements elements;
  // The number of elements in the whole tensor.
  std::int64_t size = 0;

  // The operations of a module that are struck.
  std::vector<Role> roles;

  bool is_output_of(const OperationLabel& label) const {
    return tensor == label.module && std::ranges::count(roles, label.role) > 0;
  }
  Tensor in(Tensor flat) const { return flat.slice(offset, size); }

  // Reads `state`, or draws it.
  void read_state(const Table& fault, const Candidates& candidates, RandomStream random);
  // Reads `tensor`, `state`, `index`, `count` and `stride`. What is left out is drawn, with every
  // place where the elements fit equally likely. `reaches` tells whether the fault can get at an
  // element of the flat tensor, as it must at one of its own. With `whole`, `count` is "all".
  static Target read(const Table& fault, Site site, const TrainingConfig& config,
                     RandomStream random, FunctionRef<bool(std::int64_t)> reaches,
                     bool whole = false);
  // The same for another model than ours. It sets neither `type` nor `offset`.
  static Target among(const Table& fault, Site site, const Candidates& candidates,
                      RandomStream random, bool whole = false);
};

// Whether a fault at this site that names no tensor can strike the module.
bool is_drawn_at(Site site, const Module& module);
// Reads `during`, which chooses among these roles. Without that key they all count.
std::vector<Role> read_roles(const Table& fault, std::vector<Role> possible);

// Returns a tensor's name as the layout has it: in lower case, and without "transformer." or
// "model.".
std::string plain_name(const std::string& written);
[[noreturn]] void refuse_tensor(const Table& fault, Site site,
                                const std::vector<std::string>& names);

}  // namespace ringfault
