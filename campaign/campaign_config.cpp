#include "ringfault/campaign/campaign_config.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringfault {
namespace {

// A second or two of a core for each check, on a small model.
Step usual_cost_steps(const TrainingConfig& training) {
  const double work = static_cast<double>(training.layout.parameter_count) *
                      static_cast<double>(training.shape.tokens()) * training.cluster.ranks();
  return static_cast<Step>(std::clamp(5e9 / work, 10.0, 160.0));
}

// A module comes once for each of its operations that the site can strike.
std::vector<TrialSpace::Place> modules_at(Site site, const TrainingConfig& training) {
  using enum Role;
  std::vector<TrialSpace::Place> places;
  const std::vector<Module>& modules = training.layout.modules;
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const Module& module = modules[i];
    // Nothing reads what a block's last module recomputes, so a fault there would flatter the
    // checks.
    const bool ends_block =
        module.is_recomputed && (modules[i + 1].starts_block || !modules[i + 1].is_recomputed);
    if (!is_drawn_at(site, module)) continue;
    const TrialSpace::Place place{module.name, 8 * bytes_per_element(training.shape.activations)};
    const bool has_two_outputs =
        module.is_recomputed && site != Site::backward && site != Site::saved;
    if (site != Site::unit && !has_two_outputs) {
      places.push_back(place);
      continue;
    }
    for (const Role role : {forward, recomputed, backward, weight_gradient}) {
      if (role == recomputed && ends_block) continue;
      if (module.plays(role) && (site == Site::unit || role == forward || role == recomputed))
        places.push_back({place.name, place.bits, name_of(role)});
    }
  }
  return places;
}

// Not `checkpoint`: only a second fault would make a trial read one.
TrialSpace space_of(const TrainingConfig& training) {
  std::vector<TrialSpace::Place> parameters;
  parameters.reserve(training.layout.parameters.size());
  for (const Parameter& parameter : training.layout.parameters)
    parameters.push_back({parameter.name});
  TrialSpace space{training.seed,
                   training.cluster.ranks(),
                   training.steps,
                   {{"gradient", parameters}, {"reduced", parameters}, {"weight", parameters}},
                   usual_cost_steps(training),
                   true};
  for (const Site site :
       {Site::activation, Site::backward, Site::unit, Site::saved, Site::nonlinear})
    space.places[name_of(site)] = modules_at(site, training);
  if (training.cluster.ranks() > 1 && !training.ring.native) space.places["link"] = parameters;
  if (!training.optimizer.state_names().empty()) space.places["optimizer"] = parameters;
  return space;
}

}  // namespace

CampaignConfig CampaignConfig::read(Document& document) {
  const Table root = document.root();
  root.forbid(kPyTorchTable,
              "this campaign ran on a PyTorch model; to see a trial again, give its `fault` to "
              "ringfault.torch.Injector");
  // Its place in the resolved scenario is part of what a resumed campaign compares.
  root.table("campaign");
  for (const char* key : {"faults", "links"})
    root.forbid(key,
                "a campaign draws its own faults; remove this table, and list their sites and "
                "kinds under [campaign]");
  // Unlike a run, a trial trains on after an alarm unless it is told otherwise.
  root.table("recovery").boolean("enabled", false);
  RunConfig parts = RunConfig::read_parts(root);
  root.table("train").forbid("checkpoint_dir", "a campaign's trials would overwrite each other's");
  CampaignConfig config{TrialDesign::read(root, space_of(parts.training)), std::move(parts)};
  if (config.first_firing) {
    if (config.run.recovery.enabled)
      root.table("recovery")
          .fail("enabled", "cannot go with campaign.first_firing, which scores one step");
    config.compared = ComparedChecks::read(root, config.run.checks);
  } else {
    for (const char* key : {"compare", "name"})
      root.table("campaign").forbid(key, "needs first_firing = true");
  }
  if (root.has("expect"))
    config.run.training.notes.emplace_back(
        "[expect] is for `ringfault run`, and a campaign does not test it");
  config.run.finish_reading(document, Reader::campaign);
  return config;
}

CampaignRecord CampaignConfig::draw(std::int64_t number) const {
  return TrialDesign::draw(number, [&](const CampaignRecord& trial) { fault_of(trial); });
}

Fault CampaignConfig::fault_of(const CampaignRecord& trial) const {
  Document document = Document::parse(fmt::format("faults = [{}]", trial.fault),
                                      fmt::format("trial {}", trial.number));
  Fault fault = read_faults(document.root(), run.training).at(0);
  if (fault.link) fault.link->network = run.network;
  return fault;
}

std::string CampaignConfig::scenario_of(const CampaignRecord& trial) const {
  Document document = Document::parse(run.resolved_scenario);
  document.set(fmt::format("faults=[{}]", trial.fault));
  document.set(fmt::format("train.stop_after={}", trial.step + horizon));
  document.set("campaign={}");
  return document.resolved();
}

RunConfig CampaignConfig::clean_config(std::int64_t number) const {
  Document document = Document::parse(run.resolved_scenario);
  document.set(fmt::format("seed={}", clean_seed(number)));
  document.set(fmt::format("train.stop_after={}", clean_length(number)));
  return RunConfig::read(document);
}

CampaignOutline CampaignConfig::outline() const {
  CampaignOutline outline{
      *this, run.training.layout.parameter_count, run.resolved_scenario, {}, compared};
  for (const CheckConfig& check : run.checks) {
    constexpr std::array kKinds{"exact", "bound", "statistical"};
    outline.checks.push_back({check.name, check.every,
                              kKinds.at(static_cast<std::size_t>(check.limit.kind)),
                              check.limit.threshold, check.limit.key});
  }
  return outline;
}

std::vector<std::string> CampaignConfig::check_names() const {
  std::vector<std::string> names;
  names.reserve(run.checks.size());
  for (const CheckConfig& check : run.checks) names.push_back(check.name);
  return names;
}

}  // namespace ringfault
