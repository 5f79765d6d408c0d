#include "ringfault/inject/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kTensorDraw = 0, kIndexDraw = 1;
constexpr Draw kStateDraw{.index = 2};
constexpr Step kMostAttempts = 100;

Candidates candidates_at(Site site, const TrainingConfig& config) {
  const Layout& layout = config.layout;
  Candidates found{.states = config.optimizer.state_names(), .optimizer = config.optimizer.name()};
  const auto add = [&](const std::string& name, std::int64_t count) {
    found.names.push_back(name);
    found.counts.push_back(count);
  };
  if (names_a_module(site)) {
    for (const Module& module : layout.modules) {
      const bool is_input = site == Site::backward || site == Site::saved;
      add(module.name, layout.tokens * (is_input ? module.inputs : module.outputs));
      found.drawn.push_back(is_drawn_at(site, module));
    }
  } else {
    for (const Parameter& parameter : layout.parameters) add(parameter.name, parameter.count);
  }
  return found;
}

int named_tensor(const Table& fault, Site site, const std::vector<std::string>& names) {
  const auto as_written = std::ranges::find(names, fault.text("tensor", ""));
  if (as_written != names.end()) return static_cast<int>(as_written - names.begin());
  std::string name = plain_name(fault.text("tensor", ""));
  // A product may go by the name of its weight.
  if (names_a_module(site) && name.ends_with(".weight")) name.erase(name.rfind('.'));
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) refuse_tensor(fault, site, names);
  return static_cast<int>(found - names.begin());
}

// `reach` is how many elements a tensor must have.
int drawn_tensor(const Table& fault, const Candidates& candidates, std::int64_t reach,
                 RandomStream random, Step attempt) {
  const auto places = [&](std::size_t tensor) {
    const bool is_drawn = candidates.drawn.empty() || candidates.drawn[tensor];
    return is_drawn ? std::max<std::int64_t>(0, candidates.counts[tensor] - reach + 1) : 0;
  };
  std::int64_t total = 0;
  for (std::size_t tensor = 0; tensor < candidates.counts.size(); ++tensor) total += places(tensor);
  if (total == 0) {
    fault.fail(
        fault.has("index") ? "index" : "count",
        fmt::format("reaches element {}, and no tensor at this site is that large", reach - 1));
  }
  std::int64_t place = random.below(total, {attempt, 0, kTensorDraw});
  int tensor = 0;
  while ((place -= places(tensor)) >= 0) ++tensor;

  return tensor;
}

Target draw_target(const Table& fault, Site site, const Candidates& candidates, RandomStream random,
                   Step attempt, bool whole) {
  Target target{.site = site};
  target.read_state(fault, candidates, random);

  const ElementSpec spec = ElementSpec::read(fault, whole);
  const std::int64_t reach = spec.reach();
  target.tensor = fault.has("tensor") ? named_tensor(fault, site, candidates.names)
                                      : drawn_tensor(fault, candidates, reach, random, attempt);
  target.name = candidates.names[target.tensor];
  const std::int64_t size = target.size = candidates.counts[target.tensor];
  if (reach > size) {
    const bool starts_outside = spec.index.value_or(0) >= size;
    fault.fail(
        starts_outside ? "index" : "count",
        fmt::format("reaches element {}, but {} has elements 0 to {}{}", reach - 1, target.name,
                    size - 1, starts_outside ? "" : "; count = \"all\" stops at its end"));
  }
  target.elements = spec.in(size, random, {attempt, 0, kIndexDraw});
  return target;
}

void aim_at_module(const Table& fault, const Module& module, Target& target) {
  if (target.site == Site::nonlinear && module.is_product())
    fault.fail("tensor", module.name + " is a product, and its output is at the site activation");
  if (target.site == Site::saved) {
    if (module.saves_its_input()) return;
    fault.fail("tensor", fmt::format("with model.recompute a block saves only its own input, and "
                                     "not that of {}",
                                     module.name));
  }
  target.roles = {target.site == Site::backward ? Role::backward : Role::forward};
  if (target.site == Site::backward) return;
  if (module.is_recomputed) target.roles.push_back(Role::recomputed);
  target.roles = read_roles(fault, target.roles);
}

}  // namespace

bool is_drawn_at(Site site, const Module& module) {
  if (site == Site::saved) return module.starts_block;
  return module.is_product() != (site == Site::nonlinear);
}

std::vector<Role> read_roles(const Table& fault, std::vector<Role> possible) {
  if (!fault.has("during")) return possible;
  std::vector<std::string> names;
  names.reserve(possible.size());
  for (const Role role : possible) names.emplace_back(name_of(role));
  const std::vector<std::string> chosen = fault.choices("during", {}, names);
  std::erase_if(possible,
                [&](Role role) { return std::ranges::count(chosen, name_of(role)) == 0; });
  return possible;
}

std::string plain_name(const std::string& written) {
  std::string name = lowercase(trimmed(written));
  if (name.starts_with("transformer.") || name.starts_with("model."))
    name.erase(0, name.find('.') + 1);
  return name;
}

void refuse_tensor(const Table& fault, Site site, const std::vector<std::string>& names) {
  const std::string written = fault.text("tensor", "");
  // Llama's modules join several of Hugging Face's.
  std::string joined = plain_name(written);
  for (const auto& [part, whole] : {std::pair{".q_proj", ".qkv_proj"},
                                    {".k_proj", ".qkv_proj"},
                                    {".v_proj", ".qkv_proj"},
                                    {".gate_proj", ".gate_up_proj"},
                                    {".up_proj", ".gate_up_proj"}}) {
    if (joined.ends_with(part)) joined = joined.substr(0, joined.rfind('.')) + whole;
  }
  const auto guess = nearest(names_a_module(site) ? joined : plain_name(written), names);
  fault.fail("tensor", fmt::format("the site {} has no tensor \"{}\"; {}", name_of(site), written,
                                   guess ? fmt::format("did you mean \"{}\"?", *guess)
                                         : "it has " + listed(names)));
}

Target Target::among(const Table& fault, Site site, const Candidates& candidates,
                     RandomStream random, bool whole) {
  return draw_target(fault, site, candidates, random, 0, whole);
}

void Target::read_state(const Table& fault, const Candidates& candidates, RandomStream random) {
  if (site != Site::optimizer) return fault.forbid("state", "needs site = \"optimizer\"");
  const std::vector<std::string>& names = candidates.states;
  if (names.empty()) fault.fail("site", fmt::format("{} keeps no state", candidates.optimizer));
  const std::size_t chosen = fault.has("state") ? fault.choice("state", "", names)
                                                : random.below(std::ssize(names), kStateDraw);
  // What was drawn goes into the resolved scenario.
  fault.text("state", names[chosen]);
  state = 1 + static_cast<int>(chosen);
  state_name = names[chosen];
}

Target Target::read(const Table& fault, Site site, const TrainingConfig& config,
                    RandomStream random, FunctionRef<bool(std::int64_t)> reaches, bool whole) {
  const Candidates candidates = candidates_at(site, config);
  for (Step attempt = 0; attempt < kMostAttempts; ++attempt) {
    Target target = draw_target(fault, site, candidates, random, attempt, whole);
    if (names_a_module(site)) {
      target.type = config.shape.activations;
      aim_at_module(fault, config.layout.modules[target.tensor], target);
    } else {
      target.offset = config.layout.parameters[target.tensor].offset;
    }
    const Elements& elements = target.elements;
    std::int64_t missed = 0;
    while (missed < elements.count &&
           !reaches(target.offset + elements.index + missed * elements.stride))
      ++missed;
    if (missed == elements.count) continue;
    // What was drawn goes into the resolved scenario.
    fault.text("tensor", target.name);
    fault.integer("index", elements.index, {});
    return target;
  }
  fault.fail(fault.has("index") ? "index" : "tensor",
             "lies in the one chunk that this link does not carry in this phase; choose another "
             "rank, phase or place");
}

}  // namespace ringfault
