#include "ringfault/python/native/faults/model_fault.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault::python {
namespace {

constexpr std::size_t kMostModelFaults = 1000;
// Stands for the size of a module's output, and makes each module as likely as the next.
constexpr std::int64_t kAnySize = std::int64_t{1} << 40;

Site read_model_site(const Table& table) {
  const Site site = read_site(table);
  if (site > Site::optimizer) {
    table.fail("site",
               fmt::format("the PyTorch injector has no site \"{}\"; it has {}", name_of(site),
                           listed({site_names().begin(),
                                   site_names().begin() + static_cast<int>(Site::link)})));
  }
  return site;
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
  if (is_product(site) && written.ends_with(".weight")) written.erase(written.rfind('.'));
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

}  // namespace

ModelFault::ModelFault(const Table& table, std::uint64_t seed,
                       std::shared_ptr<const Settings> settings, std::size_t entry)
    : site(read_model_site(table)),
      rank(table.integer("rank", 0, {0, 1 << 30})),
      trigger(table, table.integer("step", 1, {1}),
              FaultStreams(table, seed, site, static_cast<Rank>(rank),
                           table.integer("step", 1, {1}))(Purpose::fault_firing)),
      scope(
          static_cast<Scope>(table.choice("scope", "hardware", {"hardware", "software", "race"}))),
      in_every_rank(scope == Scope::race && !table.has("rank")),
      kind(read_model_kind(table)),
      lifetime(lowercase(trimmed(table.text("lifetime", "once")))),
      log_limit(table.integer("log_limit", strikes_whole_tensors(table) ? 100 : 10'000, {1})),
      seed_(seed),
      settings_(std::move(settings)),
      entry_(entry) {}

std::vector<ModelFault> ModelFault::read_all(const Settings& settings, const ModelPlaces& places) {
  const auto shared = std::make_shared<const Settings>(settings);
  Document document = settings.document();
  const Table root = document.root();
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  std::vector<ModelFault> faults;
  for (const Table& table : root.tables("faults")) {
    if (faults.size() == kMostModelFaults)
      root.fail("faults", fmt::format("more than the limit of {} faults", kMostModelFaults));
    ModelFault fault(table, seed, shared, faults.size());
    fault.choose_tensor(table, places.at(name_of(fault.site)));
    read_corruption({table, DType::f32, fault.stream(table, Purpose::fault_bits)});
    fault.description = fmt::format("seed = {}{}", seed, table.inline_text({}));
    faults.push_back(std::move(fault));
  }
  std::vector<std::string> unheard;
  for (const char* key : {"campaign", "damage"}) root.ignore(key, unheard);
  finish_reading(document);
  return faults;
}

void ModelFault::choose_tensor(const Table& table, const std::vector<ModelPlace>& places) {
  std::vector<ModelPlace> choice;
  if (table.has("tensor")) {
    choice.push_back(place_named(table, site, places));
  } else {
    std::ranges::copy_if(places, std::back_inserter(choice), &ModelPlace::usual);
  }
  if (choice.empty())
    table.fail("site",
               fmt::format("the model has no tensor to draw at the site {}", name_of(site)));
  // An optimizer makes its state in its first step, so only then is `state` known to be there.
  const std::string state =
      table.has("state") ? lowercase(trimmed(table.text("state", ""))) : "any";
  tensor = choice.at(aim(table, choice, {state}).tensor).name;
}

Target ModelFault::aim(const Table& table, const std::vector<ModelPlace>& places,
                       const std::vector<std::string>& states) const {
  Candidates candidates{.states = states};
  for (const ModelPlace& place : places) {
    // A name that was given has been looked up already.
    std::string name = table.has("tensor") ? plain_name(table.text("tensor", "")) : place.name;
    if (is_product(site) && name.ends_with(".weight")) name.erase(name.rfind('.'));
    candidates.names.push_back(name);
    candidates.counts.push_back(is_product(site) && place.count == 0 ? kAnySize : place.count);
  }
  return Target::among(table, site, candidates, stream(table, Purpose::fault_target),
                       strikes_whole_tensors(table));
}

Target ModelFault::aim(std::int64_t count, const std::vector<std::string>& states) const {
  Document document = settings_->document();
  return aim(table_in(document), {{tensor, count}}, states);
}

void ModelFault::apply(Device& device, Tensor values, Elements elements,
                       std::int64_t occasion) const {
  Document document = settings_->document();
  const Table table = table_in(document);
  read_corruption({table, values.type, stream(table, Purpose::fault_bits)})
      ->apply(device, values, elements, occasion, [](const ElementChange& /*change*/) {});
}

std::string ModelFault::where(const std::string& key) const {
  Document document = settings_->document();
  return table_in(document).where(key);
}

Table ModelFault::table_in(Document& document) const {
  return document.root().tables("faults").at(entry_);
}

RandomStream ModelFault::stream(const Table& table, Purpose purpose) const {
  return FaultStreams(table, seed_, site, static_cast<Rank>(rank), trigger.start())(purpose);
}

}  // namespace ringfault::python
