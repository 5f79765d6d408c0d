#include "ringfault/python/native/faults/model_fault.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ringfault/core/text.hpp"

namespace ringfault::python {
namespace {

// Python checks the rank, since a job that restarts may have fewer ranks than it began with.
constexpr int kAnyRanks = std::numeric_limits<int>::max();
// Stands for the size of a module's output, and makes each module as likely as the next.
constexpr std::int64_t kAnySize = std::int64_t{1} << 40;

void refuse_other_sites(const Table& table, const ModelPlaces& places) {
  const std::string site = name_of(read_site(table));
  if (places.contains(site)) return;
  std::vector<std::string> names = site_names();
  std::erase_if(names, [&](const std::string& name) { return !places.contains(name); });
  table.fail("site", fmt::format("the PyTorch injector has no site \"{}\"; it has {}", site,
                                 listed(names)));
}

std::string read_model_kind(const Table& table) {
  for (const char* key : {"ranks", "above", "layer", "phase"})
    table.forbid(key, "is not a key of the PyTorch injector");
  std::string kind = lowercase(trimmed(table.text("kind", "flip")));
  const std::vector<std::string> kinds = corruption_names();
  if (std::ranges::count(kinds, kind) == 0)
    table.fail("kind", fmt::format("the PyTorch injector has no kind \"{}\"; it has {}", kind,
                                   listed(kinds)));
  return kind;
}

Target aim_among(const Table& table, const FaultSpec& spec, const std::vector<ModelPlace>& places,
                 const std::vector<std::string>& states) {
  Candidates candidates{.states = states};
  for (const ModelPlace& place : places) {
    // A name that was given has been looked up already.
    std::string name = table.has("tensor") ? plain_name(table.text("tensor", "")) : place.name;
    if (names_a_module(spec.site) && name.ends_with(".weight")) name.erase(name.rfind('.'));
    candidates.names.push_back(name);
    candidates.counts.push_back(names_a_module(spec.site) && place.count == 0 ? kAnySize
                                                                              : place.count);
  }
  return Target::among(table, spec.site, candidates, spec.streams(Purpose::fault_target),
                       strikes_whole_tensors(table));
}

// An optimizer makes its state in its first step, so only then is `state` known to be there.
std::string any_state(const Table& table) {
  return table.has("state") ? lowercase(trimmed(table.text("state", ""))) : "any";
}

std::string choose_tensor(const Table& table, const FaultSpec& spec,
                          const std::vector<ModelPlace>& places) {
  std::vector<ModelPlace> choice;
  if (table.has("tensor")) {
    choice.push_back(place_named(table, spec.site, places));
  } else {
    std::ranges::copy_if(places, std::back_inserter(choice), &ModelPlace::usual);
  }
  if (choice.empty())
    table.fail("site",
               fmt::format("the model has no tensor to draw at the site {}", name_of(spec.site)));
  return choice.at(aim_among(table, spec, choice, {any_state(table)}).tensor).name;
}

std::vector<std::string> read_during(const Table& table, Site site) {
  using enum Role;
  std::vector<Role> roles;
  if (site == Site::unit) {
    roles = read_roles(table, {forward, recomputed, backward, weight_gradient});
  } else if (site == Site::activation || site == Site::nonlinear) {
    roles = read_roles(table, {forward, recomputed});
  }
  std::vector<std::string> names;
  names.reserve(roles.size());
  for (const Role role : roles) names.emplace_back(name_of(role));
  return names;
}

}  // namespace

ModelFault::ModelFault(std::shared_ptr<const Document> document, Table table, std::uint64_t seed,
                       const ModelPlaces& places)
    : spec(read_spec(table, seed, places)),
      document_(std::move(document)),
      table_(std::move(table)) {
  // A unit's own draws come later, when a product shows its shape.
  const auto unless_given = [&](const char* key) { return unit && !table_.has(key) ? key : ""; };
  description = fmt::format("seed = {}{}", seed,
                            table_.inline_text({unless_given("unit"), unless_given("index")}));
}

FaultSpec ModelFault::read_spec(const Table& table, std::uint64_t seed, const ModelPlaces& places) {
  refuse_other_sites(table, places);
  kind = read_model_kind(table);
  std::vector<std::string> no_notes;
  return FaultSpec::read(table, {seed, kAnyRanks, {}, no_notes}, [&](const FaultSpec& start) {
    during = read_during(table, start.site);
    read_place(table, start, places.at(name_of(start.site)));
    read_corruption({table, DType::f32, start.streams(Purpose::fault_bits)});
    return FaultSpec::KindTraits{strikes_whole_tensors(table)};
  });
}

void ModelFault::read_place(const Table& table, const FaultSpec& start,
                            const std::vector<ModelPlace>& places) {
  if (start.site == Site::unit) {
    unit.emplace(table, start.streams(Purpose::fault_target));
  } else if (table.has("tensor") && table.text("tensor", "").find('*') != std::string::npos) {
    table.fail("tensor", "the PyTorch injector takes one name at this site, and no pattern");
  }
  try {
    tensor = unit ? unit->find_products(places) : choose_tensor(table, start, places);
  } catch (const InputError& error) {
    misfit = error.what();
    tensor = table.has("tensor") ? table.text("tensor", "") : "";
    // The remaining keys must be right on every rank.
    if (!unit) aim_among(table, start, {{tensor, kAnySize}}, {any_state(table)});
  }
}

std::vector<std::unique_ptr<ModelFault>> ModelFault::read_all(const Settings& settings,
                                                              const ModelPlaces& places) {
  const auto shared = std::make_shared<Document>(settings.document());
  Document& document = *shared;
  const Table root = document.root();
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  std::vector<std::unique_ptr<ModelFault>> faults;
  for (const Table& table : root.tables("faults")) {
    if (faults.size() == kMostFaults)
      root.fail("faults", fmt::format("more than the limit of {} faults", kMostFaults));
    faults.push_back(std::make_unique<ModelFault>(shared, table, seed, places));
  }
  finish_reading(document, Reader::torch_injector);
  return faults;
}

Target ModelFault::aim(std::int64_t count, const std::vector<std::string>& states) const {
  return aim_among(table_, spec, {{tensor, count}}, states);
}

void ModelFault::apply(Device& device, Tensor values, Elements elements, std::int64_t occasion) {
  std::shared_ptr<const Corruption>& corruption = corruptions_[values.type];
  if (!corruption)
    corruption = read_corruption({table_, values.type, spec.streams(Purpose::fault_bits)});
  if (unit) occasion = occasion_of_run(spec.streams(Purpose::fault_bits), occasion, elements);
  corruption->apply(device, values, elements, occasion, [](const ElementChange& /*change*/) {});
}

}  // namespace ringfault::python
