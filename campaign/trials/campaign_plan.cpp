#include "ringfault/campaign/trials/campaign_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kMostTrials = 100'000'000;
constexpr Step kMostCampaignSteps = 1'000'000;

bool holds_product(Site site) {
  return site == Site::activation || site == Site::backward;
}

Site site_named(const std::string& name) {
  return static_cast<Site>(std::ranges::find(site_names(), name) - site_names().begin());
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

// A second or two of a core for each check, on a small model.
Step usual_cost_steps(const TrainingPlan& training) {
  const double work = static_cast<double>(training.layout.parameter_count) *
                      static_cast<double>(training.layout.shape.tokens()) *
                      training.cluster.ranks();
  return static_cast<Step>(std::clamp(5e9 / work, 10.0, 160.0));
}

void read_lists(const Table& table, CampaignPlan& plan) {
  const TrainingPlan& training = plan.run.training;
  const bool published = table.choice("mix", "none", {"none", "published"}) == 1;
  if (published) table.forbid("kinds", "cannot go with a mix");
  std::vector<std::string> possible = site_names();
  // Only a second fault would make a trial read its checkpoint.
  std::erase(possible, "checkpoint");
  if (training.cluster.ranks() == 1 || training.ring.native) std::erase(possible, "link");
  if (training.optimizer.state_names().empty()) std::erase(possible, "optimizer");
  const std::vector<std::string> computed{"activation", "backward", "gradient"};
  plan.sites = table.choices(
      "sites", published ? computed : std::vector<std::string>{"gradient", "weight"}, possible);
  plan.kinds = published ? published_kinds()
                         : table.choices("kinds", {"flip"},
                                         {"flip", "stuck", "zero", "random", "nan", "inf"});
  plan.lifetimes = table.choices("lifetimes", {published ? "intermittent" : "once"},
                                 {"once", "intermittent", "permanent"});
  plan.layers = table.choices("layers", {"switch"}, {"wire", "switch"});
  std::vector<std::string> names;
  for (const Parameter& parameter : training.layout.parameters) names.push_back(parameter.name);
  for (const ProductSite& product : training.layout.products) names.push_back(product.name);
  plan.tensors = table.choices("tensors", {}, names);
  plan.bits = table.integers("bits", {0, 31});
  plan.strides = table.integers("strides", {0, 1 << 20});
  for (const auto& [key, list] : {std::pair{"bits", &plan.bits}, {"strides", &plan.strides}}) {
    if (table.has(key) && list->empty()) table.fail(key, "is empty");
  }
  if (plan.strides.empty())
    plan.strides =
        published ? std::vector<std::int64_t>{2, 4, 8, 16} : std::vector<std::int64_t>{0};
  const bool all =
      !table.has("count") || (table.has_text("count") && table.choice("count", "", {"all"}) == 0);
  plan.count = all ? 0 : table.integer("count", 1, {1});
  plan.probability = table.number("probability", 0.1, {0, 1});
}

}  // namespace

CampaignPlan CampaignPlan::read(Document& document) {
  const Table root = document.root();
  const Table table = root.table("campaign");
  for (const char* key : {"faults", "links"})
    root.forbid(key, "a campaign draws its own faults; list them under [campaign]");
  // Unlike a run, a trial trains on after an alarm unless it is told otherwise.
  root.table("recovery").boolean("enabled", false);
  CampaignPlan plan{RunPlan::read_parts(root)};
  const Step steps = plan.run.training.steps;
  if (steps > kMostCampaignSteps)
    root.table("train").fail(
        "steps", fmt::format("is past a campaign's limit of {}", with_commas(kMostCampaignSteps)));
  root.table("train").forbid("checkpoint_dir", "a campaign's trials would overwrite each other's");
  plan.trials = table.integer("trials", 1000, {0, kMostTrials});
  plan.horizon = table.integer("horizon", std::min<Step>(20, steps - 1), {0});
  if (plan.horizon >= steps)
    table.fail("horizon", fmt::format("must be below train.steps, {}", steps));
  plan.clean_steps = table.integer("clean_steps", 10'000, {0, kMostTrials * steps});
  plan.cost_steps = table.integer("cost_steps", usual_cost_steps(plan.run.training), {0, 100'000});
  plan.repeat_every = table.integer("repeat_every", 100, {1});
  read_lists(table, plan);
  if (root.has("expect"))
    plan.run.training.notes.emplace_back(
        "[expect] is for `ringfault run`, and a campaign does not test it");
  for (const std::string& site : plan.sites) {
    if (plan.tensors_at(site_named(site)).empty())
      table.fail("tensors", "names none at the site " + site);
    if (plan.bits_at(site_named(site)).empty())
      table.fail("bits", "names none of bf16's 16 at the site " + site);
  }
  plan.run.finish_reading(document, {"sim", "plan", "slow_gpus", "nodes", "alarms"});
  return plan;
}

std::vector<std::string> CampaignPlan::tensors_at(Site site) const {
  std::vector<std::string> names;
  const auto add = [&](const auto& items) {
    for (const auto& item : items)
      names.insert(names.end(), tensors.empty() ? 1 : std::ranges::count(tensors, item.name),
                   item.name);
  };
  if (holds_product(site)) {
    add(run.training.layout.products);
  } else {
    add(run.training.layout.parameters);
  }
  return names;
}

std::vector<std::int64_t> CampaignPlan::bits_at(Site site) const {
  const std::int64_t width =
      holds_product(site) ? 8 * bytes_per_element(run.training.layout.shape.activations) : 32;
  std::vector<std::int64_t> usable = bits;
  for (std::int64_t bit = 0; bits.empty() && bit < width; ++bit) usable.push_back(bit);
  std::erase_if(usable, [&](std::int64_t bit) { return bit >= width; });
  return usable;
}

Step CampaignPlan::step_of(std::int64_t number) const {
  return 1 + RandomStream(run.training.seed, Purpose::campaign)
                 .below(run.training.steps - horizon, {-1, 0, number});
}

// Trials are dealt to the cells of site, kind and lifetime in rounds. Within a cell, so are the
// bits, the strides and the tensors.
CampaignRecord CampaignPlan::draw(std::int64_t number) const {
  const auto cells = std::ssize(sites) * std::ssize(kinds) * std::ssize(lifetimes);
  const std::int64_t cell =
      dealt(RandomStream(run.training.seed, Purpose::campaign), 0, number, cells);
  const RandomStream random(run.training.seed, Purpose::campaign, 1 + cell);
  int dimension = 0;
  const auto next_of = [&](const auto& list) {
    return list[dealt(random, ++dimension, number / cells, std::ssize(list))];
  };
  CampaignRecord trial{.number = number,
                       .step = step_of(number),
                       .steps = horizon + 1,
                       .site = sites[cell % sites.size()],
                       .kind = kinds[cell / sites.size() % kinds.size()],
                       .lifetime = lifetimes[cell / sites.size() / kinds.size()]};
  const Site site = site_named(trial.site);
  trial.tensor = next_of(tensors_at(site));
  trial.stride = next_of(strides);
  RandomSequence free(random, -1, 0, number / cells % (1 << 23));
  trial.rank = free.below(run.training.cluster.ranks());
  std::string keys = fmt::format(
      R"(site = "{}", step = {}, kind = "{}", lifetime = "{}", tensor = "{}", stream = {}, log_limit = 1)",
      trial.site, trial.step, trial.kind, trial.lifetime, trial.tensor, number);
  if (trial.kind == "flip" || trial.kind == "stuck")
    keys += fmt::format(", bit = {}", trial.bit = next_of(bits_at(site)));
  if (trial.kind == "stuck") keys += fmt::format(", value = {}", free.below(2));
  if (trial.lifetime == "intermittent") keys += fmt::format(", probability = {}", probability);
  if (site == Site::link)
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
      fault_of(trial);
      return trial;
    } catch (const InputError&) {
      if (attempt == 3) throw;
      if (attempt == 1) trial.rank = (trial.rank + 1) % run.training.cluster.ranks();
    }
  }
}

Fault CampaignPlan::fault_of(const CampaignRecord& trial) const {
  Document document = Document::parse(fmt::format("faults = [{}]", trial.fault),
                                      fmt::format("trial {}", trial.number));
  Fault fault = read_faults(document.root(), run.training).at(0);
  if (fault.link) fault.link->network = run.network;
  return fault;
}

std::string CampaignPlan::scenario_of(const CampaignRecord& trial) const {
  Document document = Document::parse(run.resolved_scenario);
  document.set(fmt::format("faults=[{}]", trial.fault));
  document.set(fmt::format("train.stop_after={}", trial.step + horizon));
  document.set("campaign={}");
  return document.resolved();
}

RunPlan CampaignPlan::clean_plan(std::int64_t number) const {
  Document document = Document::parse(run.resolved_scenario);
  const std::uint64_t seed =
      RandomStream(run.training.seed, Purpose::campaign).bits({-2, 0, number});
  document.set(fmt::format("seed={}", seed >> 1U));
  document.set(
      fmt::format("train.stop_after={}",
                  std::min(run.training.steps, clean_steps - number * run.training.steps)));
  return RunPlan::read(document);
}

std::vector<std::string> CampaignPlan::check_names() const {
  std::vector<std::string> names;
  names.reserve(run.checks.size());
  for (const CheckPlan& check : run.checks) names.push_back(check.name);
  return names;
}

}  // namespace ringfault
