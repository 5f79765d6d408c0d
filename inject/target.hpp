#pragma once

#include <string>

#include "ringfault/inject/corruption.hpp"
#include "ringfault/train/training_config.hpp"

namespace ringfault {

enum class Site : std::uint8_t {
  activation,
  backward,
  gradient,
  reduced,
  weight,
  optimizer,
  link,
  checkpoint,
  bucket,
  clip,
  rows,
  update,
  teardown
};

// By the value of Site: the design's eight, which campaigns know.
const std::vector<std::string>& site_names();
Site read_site(const Table& fault);
const std::string& name_of(Site site);
// If not, a fault there is one of a whole operation.
bool holds_elements(Site site);
bool is_product(Site site);

// The tensors at a site.
struct Candidates {
  std::vector<std::string> names;
  std::vector<std::int64_t> counts;
  // What the optimizer keeps per weight, and its name.
  std::vector<std::string> states;
  std::string optimizer = "the optimizer";
};

// Where in the model a fault strikes. It is the same every time that the fault fires.
struct Target {
  static constexpr std::int64_t kLargestCount = std::int64_t{1} << 31;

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
  // Of the tensor.
  std::int64_t size = 0;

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

// As the layout has it, from any letter case and with or without "transformer.".
std::string plain_name(const std::string& written);
// Nothing for "all".
std::optional<std::int64_t> read_count(const Table& fault, bool whole);
[[noreturn]] void refuse_tensor(const Table& fault, Site site,
                                const std::vector<std::string>& names);

}  // namespace ringfault
