#include "ringfault/inject/target.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kLargestCount = std::int64_t{1} << 31;
constexpr std::int64_t kTensorDraw = 0, kIndexDraw = 1;
constexpr Draw kStateDraw{.index = 2};
constexpr Step kMostAttempts = 100;

bool is_product(Site site) {
  return site == Site::activation || site == Site::backward;
}

struct Candidates {
  std::vector<std::string> names;
  std::vector<std::int64_t> counts;
};

Candidates candidates_at(Site site, const Layout& layout) {
  Candidates found;
  const auto add = [&](const std::string& name, std::int64_t count) {
    found.names.push_back(name);
    found.counts.push_back(count);
  };
  if (is_product(site)) {
    for (const ProductSite& product : layout.products) {
      add(product.name, site == Site::activation ? product.output_count : product.input_count);
    }
  } else {
    for (const Parameter& parameter : layout.parameters) add(parameter.name, parameter.count);
  }
  return found;
}

int named_tensor(const Table& fault, Site site, const std::vector<std::string>& names) {
  const std::string written = fault.text("tensor", "");
  std::string name = lowercase(trimmed(written));
  if (name.starts_with("transformer.")) name.erase(0, name.find('.') + 1);
  // A product may go by the name of its weight.
  if (is_product(site) && name.ends_with(".weight")) name.erase(name.rfind('.'));
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  const auto guess = nearest(name, names);
  fault.fail("tensor", fmt::format("the site {} has no tensor \"{}\"; {}", name_of(site), written,
                                   guess ? fmt::format("did you mean \"{}\"?", *guess)
                                         : "it has " + listed(names)));
}

// `reach` is how many elements a tensor must have.
int drawn_tensor(const Table& fault, const Candidates& candidates, std::int64_t reach,
                 RandomStream random, Step attempt) {
  const auto places = [&](std::int64_t count) {
    return std::max<std::int64_t>(0, count - reach + 1);
  };
  std::int64_t total = 0;
  for (const std::int64_t count : candidates.counts) total += places(count);
  if (total == 0) {
    fault.fail(
        fault.has("index") ? "index" : "count",
        fmt::format("reaches element {}, and no tensor at this site is that large", reach - 1));
  }
  std::int64_t place = random.below(total, {attempt, 0, kTensorDraw});
  int tensor = 0;
  while ((place -= places(candidates.counts[tensor])) >= 0) ++tensor;

  return tensor;
}

void read_state(const Table& fault, const Optimizer& optimizer, RandomStream random,
                Target& target) {
  if (target.site != Site::optimizer) {
    fault.forbid("state", "needs site = \"optimizer\"");
    return;
  }
  const std::vector<std::string> names = optimizer.state_names();
  if (names.empty()) fault.fail("site", fmt::format("{} keeps no state", optimizer.name()));
  const std::size_t chosen =
      fault.choice("state", names[random.below(std::ssize(names), kStateDraw)], names);
  target.state = 1 + static_cast<int>(chosen);
  target.state_name = names[chosen];
}

Target draw_target(const Table& fault, Site site, const TrainingPlan& plan, RandomStream random,
                   Step attempt) {
  Target target{.site = site,
                .type = is_product(site) ? plan.layout.shape.activations : DType::f32};
  read_state(fault, plan.optimizer, random, target);

  Elements& elements = target.elements;
  const bool to_the_end = fault.has_text("count") && fault.choice("count", "", {"all"}) == 0;
  if (!to_the_end) elements.count = fault.integer("count", 1, {1, kLargestCount});
  elements.stride = fault.integer("stride", 1, {1, kLargestCount});
  if (fault.has("index")) elements.index = fault.integer("index", 0, {0, std::int64_t{1} << 60});

  const Candidates candidates = candidates_at(site, plan.layout);
  const std::int64_t reach = elements.index + elements.span();
  target.tensor = fault.has("tensor") ? named_tensor(fault, site, candidates.names)
                                      : drawn_tensor(fault, candidates, reach, random, attempt);
  target.name = candidates.names[target.tensor];
  if (!is_product(site)) target.offset = plan.layout.parameters[target.tensor].offset;
  const std::int64_t size = candidates.counts[target.tensor];
  if (reach > size) {
    fault.fail(
        elements.index >= size ? "index" : "count",
        fmt::format("reaches element {}, but {} has elements 0 to {}{}", reach - 1, target.name,
                    size - 1, elements.index >= size ? "" : "; count = \"all\" stops at its end"));
  }
  if (!fault.has("index")) {
    const std::int64_t starts = to_the_end ? std::min(elements.stride, size) : size - reach + 1;
    elements.index = random.below(starts, {attempt, 0, kIndexDraw});
  }
  if (to_the_end) elements.count = (size - 1 - elements.index) / elements.stride + 1;
  return target;
}

}  // namespace

const std::vector<std::string>& site_names() {
  static const std::vector<std::string> names{"activation", "backward",  "gradient", "reduced",
                                              "weight",     "optimizer", "link",     "checkpoint"};
  return names;
}

Site read_site(const Table& fault) {
  return static_cast<Site>(fault.choice("site", "gradient", site_names()));
}

const std::string& name_of(Site site) {
  return site_names()[static_cast<std::size_t>(site)];
}

Target Target::read(const Table& fault, Site site, const TrainingPlan& plan, RandomStream random,
                    FunctionRef<bool(std::int64_t)> reaches) {
  for (Step attempt = 0; attempt < kMostAttempts; ++attempt) {
    Target target = draw_target(fault, site, plan, random, attempt);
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
