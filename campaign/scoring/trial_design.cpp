#include "ringfault/campaign/scoring/trial_design.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ringfault/core/error.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/inject/site.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kMostTrials = 100'000'000;
constexpr Step kMostCampaignSteps = 1'000'000;

bool has_published_mix(const Table& table) {
  return table.choice("mix", "none", {"none", "published"}) == 1;
}

// NVIDIA's gate-level simulation found about 51% zeroed values, 1% NaN or Inf, and 48% other flips,
// of which under 40% were of one bit.
std::vector<std::string> published_kinds() {
  std::vector<std::string> kinds;
  for (const auto& [kind, in_200] :
       {std::pair{"zero", 102}, {"flip", 38}, {"random", 58}, {"nan", 1}, {"inf", 1}}) {
    kinds.insert(kinds.end(), in_200, kind);
  }
  return kinds;
}

// Turn `turn` of going through `size` things again and again, in a new order each time.
std::int64_t dealt(const RandomStream& random, int dimension, std::int64_t turn,
                   std::int64_t size) {
  std::vector<std::int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  RandomSequence sequence(random, turn / size, dimension);
  for (std::int64_t i = 0; i <= turn % size; ++i)
    std::swap(order[i], order[i + sequence.below(size - i)]);
  return order[turn % size];
}

}  // namespace

TrialDesign TrialDesign::read(const Table& root, TrialSpace space) {
  const Table table = root.table("campaign");
  const Step steps = space.steps;
  TrialDesign design{std::move(space)};
  if (steps > kMostCampaignSteps)
    root.table("train").fail(
        "steps", fmt::format("is past a campaign's limit of {}", with_commas(kMostCampaignSteps)));
  if (design.space.can_score_first_firings && table.has("first_firing"))
    design.first_firing = table.boolean("first_firing", false);
  design.trials = table.integer("trials", 1000, {0, kMostTrials});
  design.horizon =
      table.integer("horizon", design.first_firing ? 0 : std::min<Step>(20, steps - 1), {0});
  if (design.horizon >= steps)
    table.fail("horizon", fmt::format("must be below train.steps, {}", steps));
  design.clean_steps = table.integer("clean_steps", 10'000, {0, kMostTrials * steps});
  design.cost_steps = table.integer("cost_steps", design.space.usual_cost_steps, {0, 100'000});
  design.repeat_every = table.integer("repeat_every", 100, {1});
  design.read_lists(table);
  for (const std::string& site : design.sites) {
    if (design.named_at(site).empty()) table.fail("tensors", "names no tensor of the site " + site);
    if (design.tensors_at(site).empty())
      table.fail(
          "bits",
          "names none of bf16's bits 0 to 15, which are all that there are at the site " + site);
  }
  return design;
}

std::vector<std::string> TrialDesign::read_sites(const Table& table, bool first_firing,
                                                 const std::vector<std::string>& possible) {
  const std::vector<std::string> computed{"activation", "backward", "gradient"};
  return table.choices("sites",
                       has_published_mix(table) || first_firing
                           ? computed
                           : std::vector<std::string>{"gradient", "weight"},
                       possible);
}

void TrialDesign::read_lists(const Table& table) {
  const bool published = has_published_mix(table);
  if (published) table.forbid("kinds", "cannot go with a mix");
  std::vector<std::string> possible = site_names();
  std::erase_if(possible, [&](const std::string& site) { return !space.places.contains(site); });
  sites = read_sites(table, first_firing, possible);
  kinds = published
              ? published_kinds()
              : table.choices("kinds", {"flip"}, {"flip", "stuck", "zero", "random", "nan", "inf"});
  lifetimes = table.choices("lifetimes", {published && !first_firing ? "intermittent" : "once"},
                            {"once", "intermittent", "permanent"});
  if (first_firing && std::ranges::count(lifetimes, "once") < std::ssize(lifetimes))
    table.fail("lifetimes",
               "must be \"once\" with first_firing, since each trial is a fault's first firing");
  for (const SiteTraits& site : all_sites()) {
    if (!first_firing || is_in_pass(site.site) || std::ranges::count(sites, site.name) == 0)
      continue;
    table.fail(
        "sites",
        fmt::format(
            "first_firing needs sites in a GPU's pass; a later check can still find a fault at {}",
            site.name));
  }
  layers = table.choices("layers", {"switch"}, {"wire", "switch"});
  std::vector<std::string> names;
  for (const auto& [site, places] : space.places) {
    for (const TrialSpace::Place& place : places) names.push_back(lowercase(place.name));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  tensors = table.choices("tensors", {}, names);
  bits = table.integers("bits", {0, 31});
  strides = table.integers("strides", {0, 1 << 20});
  for (const auto& [key, list] : {std::pair{"bits", &bits}, {"strides", &strides}}) {
    if (table.has(key) && list->empty()) table.fail(key, "is empty");
  }
  if (strides.empty())
    strides = published ? std::vector<std::int64_t>{2, 4, 8, 16} : std::vector<std::int64_t>{0};
  const bool all =
      !table.has("count") || (table.has_text("count") && table.choice("count", "", {"all"}) == 0);
  count = all ? 0 : table.integer("count", 1, {1});
  probability = table.number("probability", 0.1, {0, 1});
}

std::vector<TrialSpace::Place> TrialDesign::named_at(const std::string& site) const {
  std::vector<TrialSpace::Place> named;
  if (!space.places.contains(site)) return named;
  for (const TrialSpace::Place& place : space.places.at(site))
    named.insert(named.end(),
                 tensors.empty() ? 1 : std::ranges::count(tensors, lowercase(place.name)), place);
  return named;
}

std::vector<TrialSpace::Place> TrialDesign::tensors_at(const std::string& site) const {
  std::vector<TrialSpace::Place> usable = named_at(site);
  std::erase_if(usable, [&](const TrialSpace::Place& place) { return bits_of(place).empty(); });
  return usable;
}

std::vector<std::int64_t> TrialDesign::bits_of(const TrialSpace::Place& place) const {
  std::vector<std::int64_t> usable = bits;
  for (std::int64_t bit = 0; bits.empty() && bit < place.bits; ++bit) usable.push_back(bit);
  std::erase_if(usable, [&](std::int64_t bit) { return bit >= place.bits; });
  return usable;
}

// First firings come in the last quarter of the run, so that the checks have their histories.
Step TrialDesign::step_of(std::int64_t number) const {
  const Step last = space.steps - horizon;
  const Step first = first_firing ? last - (last - 1) / 4 : 1;
  return first +
         RandomStream(space.seed, Purpose::campaign).below(last - first + 1, {-1, 0, number});
}

// A campaign of first firings has fewer trials than cells, so it deals sites and kinds apart. Each
// then gets its exact share.
std::int64_t TrialDesign::cell_of(std::int64_t number) const {
  const RandomStream random(space.seed, Purpose::campaign);
  if (!first_firing)
    return dealt(random, 0, number, std::ssize(sites) * std::ssize(kinds) * std::ssize(lifetimes));
  return dealt(random, 1, number, std::ssize(sites)) +
         std::ssize(sites) * dealt(random, 2, number, std::ssize(kinds));
}

std::uint64_t TrialDesign::clean_seed(std::int64_t number) const {
  return RandomStream(space.seed, Purpose::campaign).bits({-2, 0, number}) >> 1U;
}

Step TrialDesign::clean_length(std::int64_t number) const {
  return std::min(space.steps, clean_steps - number * space.steps);
}

// Trials are dealt to the cells of site, kind and lifetime in rounds. Within a cell, so are the
// bits, the strides and the tensors.
CampaignRecord TrialDesign::draw(std::int64_t number,
                                 FunctionRef<void(const CampaignRecord&)> try_fault) const {
  const std::int64_t turn =
      first_firing ? number
                   : number / (std::ssize(sites) * std::ssize(kinds) * std::ssize(lifetimes));
  const std::int64_t cell = cell_of(number);
  const RandomStream random(space.seed, Purpose::campaign, 1 + cell);
  int dimension = 0;
  const auto next_of = [&](const auto& list) {
    return list[dealt(random, ++dimension, turn, std::ssize(list))];
  };
  CampaignRecord trial{.number = number,
                       .step = step_of(number),
                       .steps = horizon + 1,
                       .site = sites[cell % sites.size()],
                       .kind = kinds[cell / sites.size() % kinds.size()],
                       .lifetime = lifetimes[cell / sites.size() / kinds.size()]};
  const TrialSpace::Place place = next_of(tensors_at(trial.site));
  trial.tensor = place.name;
  trial.stride = next_of(strides);
  RandomSequence free(random, -1, 0, turn % (1 << 23));
  trial.rank = free.below(space.ranks);
  std::string keys = fmt::format(
      R"(site = "{}", step = {}, kind = "{}", lifetime = "{}", tensor = {:?}, stream = {}, log_limit = 1)",
      trial.site, trial.step, trial.kind, trial.lifetime, trial.tensor, number);
  if (!place.during.empty()) keys += fmt::format(R"(, during = "{}")", place.during);
  if (trial.site == "unit" && trial.stride == 0) keys += ", run = 1, count = 1";
  if (trial.kind == "flip" || trial.kind == "stuck")
    keys += fmt::format(", bit = {}", trial.bit = next_of(bits_of(place)));
  if (trial.kind == "stuck") keys += fmt::format(", value = {}", free.below(2));
  if (trial.lifetime == "intermittent") keys += fmt::format(", probability = {}", probability);
  if (trial.site == "link")
    keys += fmt::format(R"(, layer = "{}", phase = "{}")", next_of(layers),
                        free.below(2) == 0 ? "reduce" : "gather");
  // A count may not fit the tensor, and a link does not carry every small one.
  for (int attempt = 0;; ++attempt) {
    const std::string extent =
        trial.stride == 0
            ? ""
            : fmt::format(", stride = {}, count = {}", trial.stride,
                          count > 0 && attempt % 2 == 0 ? std::to_string(count) : "\"all\"");
    trial.fault = fmt::format("{{ rank = {}, {}{} }}", trial.rank, keys, extent);
    try {
      try_fault(trial);
      return trial;
    } catch (const InputError&) {
      if (attempt == 3) throw;
      if (attempt == 1) trial.rank = (trial.rank + 1) % space.ranks;
    }
  }
}

}  // namespace ringfault
