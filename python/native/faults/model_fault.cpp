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

// Exactly, or else in any letter case, or else by the end of one name.
const ModelPlace& place_named(const Table& table, Site site,
                              const std::vector<ModelPlace>& places) {
  std::string written(trimmed(table.text("tensor", "")));
  if (written.find('*') != std::string::npos)
    table.fail("tensor", "the PyTorch injector takes one name, and no pattern");
  if (names_a_module(site) && written.ends_with(".weight")) written.erase(written.rfind('.'));
  const std::string lower = lowercase(written);
  std::vector<std::string> names, endings;
  for (const ModelPlace& place : places) {
    if (place.name == written) return place;
    names.push_back(place.name);
  }
  for (const ModelPlace& place : places) {
    const std::string name = lowercase(place.name);
    if (name == lower) return place;
    if (name.ends_with("." + lower) || "module." + name == lower) endings.push_back(place.name);
  }
  if (endings.empty()) refuse_tensor(table, site, names);
  if (endings.size() > 1)
    table.fail("tensor", fmt::format("\"{}\" could be {}", written, listed(endings, "or")));
  return *std::ranges::find(places, endings.front(), &ModelPlace::name);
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
  // An optimizer makes its state in its first step, so only then is `state` known to be there.
  const std::string state =
      table.has("state") ? lowercase(trimmed(table.text("state", ""))) : "any";
  return choice.at(aim_among(table, spec, choice, {state}).tensor).name;
}

// Sets the fault's `kind` and `tensor`, and returns the rest.
FaultSpec read_spec(const Table& table, std::uint64_t seed, const ModelPlaces& places,
                    std::string& kind, std::string& tensor) {
  refuse_other_sites(table, places);
  kind = read_model_kind(table);
  std::vector<std::string> no_notes;
  return FaultSpec::read(table, {seed, kAnyRanks, {}, no_notes}, [&](const FaultSpec& spec) {
    tensor = choose_tensor(table, spec, places.at(name_of(spec.site)));
    read_corruption({table, DType::f32, spec.streams(Purpose::fault_bits)});
    return FaultSpec::KindTraits{strikes_whole_tensors(table)};
  });
}

}  // namespace

ModelFault::ModelFault(std::shared_ptr<const Document> document, Table table, std::uint64_t seed,
                       const ModelPlaces& places)
    : spec(read_spec(table, seed, places, kind, tensor)),
      document_(std::move(document)),
      table_(std::move(table)) {
  description = fmt::format("seed = {}{}", seed, table_.inline_text({}));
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
  corruption->apply(device, values, elements, occasion, [](const ElementChange& /*change*/) {});
}

}  // namespace ringfault::python
