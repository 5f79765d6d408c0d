#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cmath>

#include "ringfault/python/native/borrowed.hpp"
#include "ringfault/python/native/faults/model_campaign.hpp"
#include "ringfault/results/observed_scores.hpp"

namespace ringfault::python {
namespace {

using Names = std::vector<std::string>;
using OptionalText = std::optional<std::string>;
using TriggerState = std::tuple<std::int64_t, bool, bool>;
using Span = std::tuple<std::int64_t, std::int64_t, std::int64_t>;
using Shape = std::tuple<std::int64_t, std::int64_t>;

void apply_fault(ModelFault& fault, const Borrowed& values, const Span& span,
                 std::int64_t occasion) {
  const auto& [index, count, stride] = span;
  const Elements elements{index, count, stride};
  const Tensor tensor = values.tensor();
  if (tensor.type == DType::byte || elements.index < 0 || elements.count < 1 ||
      elements.stride < 1 || elements.index + elements.span() > tensor.count)
    throw nb::value_error("the elements are not in an fp32 or bf16 tensor");
  fault.apply(values.device(), tensor, elements, occasion);
}

std::vector<Span> runs_of_unit(const ModelUnit& unit, const Borrowed& output, const Shape& shape) {
  const auto& [rows, columns] = shape;
  if (output.tensor().type == DType::byte || rows < 1 || columns < 1 ||
      rows * columns != output.tensor().count)
    throw nb::value_error("the output is not an fp32 or bf16 matrix of that shape");
  std::vector<Span> runs;
  unit.chosen().for_each_run(output.device(), {rows, columns}, output.tensor(),
                             [&](Elements run) { runs.emplace_back(run.index, run.count, 1); });
  return runs;
}

void bind_model_unit(nb::module_& module) {
  nb::class_<ModelUnit>(module, "ExecutionUnit")
      .def_ro("only_matrix_unit", &ModelUnit::only_matrix_unit)
      .def_ro("modules", &ModelUnit::modules)
      .def_ro("product", &ModelUnit::product)
      .def("choose",
           [](ModelUnit& self, const std::vector<Shape>& shapes) {
             std::vector<MatrixShape> products;
             products.reserve(shapes.size());
             for (const auto& [rows, columns] : shapes) {
               if (rows > 0 && columns > 0) products.push_back({rows, columns});
             }
             self.choose(std::move(products));
           })
      .def("has_tile_in",
           [](const ModelUnit& self, const Shape& shape) {
             return self.chosen().has_tile_in({std::get<0>(shape), std::get<1>(shape)});
           })
      .def("runs_in", runs_of_unit);
}

void bind_model_faults(nb::module_& module) {
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<const OptionalText&, const OptionalText&, Names>(), nb::arg().none(),
           nb::arg().none(), nb::arg());
  nb::class_<ModelPlace>(module, "Place").def(nb::init<std::string, std::int64_t, bool>());
  nb::class_<ModelFault>(module, "Fault")
      .def_static("read_all", &ModelFault::read_all)
      .def_prop_ro("site", [](const ModelFault& self) { return name_of(self.spec.site); })
      .def_prop_ro("rank", [](const ModelFault& self) { return self.spec.rank; })
      .def_prop_ro("scope",
                   [](const ModelFault& self) {
                     constexpr std::array kScopes{"hardware", "software", "race"};
                     return kScopes.at(static_cast<std::size_t>(self.spec.scope));
                   })
      .def_prop_ro("in_every_rank", [](const ModelFault& self) { return self.spec.in_every_rank; })
      .def_ro("tensor", &ModelFault::tensor)
      .def_ro("kind", &ModelFault::kind)
      .def_ro("during", &ModelFault::during)
      .def_ro("misfit", &ModelFault::misfit)
      .def_prop_ro("unit", [](ModelFault& self) { return self.unit ? &*self.unit : nullptr; })
      .def_ro("description", &ModelFault::description)
      .def_prop_ro("log_limit", [](const ModelFault& self) { return self.spec.log_limit; })
      .def("where", &ModelFault::where)
      .def("aim",
           [](const ModelFault& self, std::int64_t count, const Names& states) {
             const Target target = self.aim(count, states);
             return std::tuple(
                 Span(target.elements.index, target.elements.count, target.elements.stride),
                 target.state_name);
           })
      .def("apply", apply_fault)
      .def("begin_step",
           [](ModelFault& self, Step step, int ranks) { self.rule.begin_step(step, ranks); })
      .def("fire",
           [](ModelFault& self, Step step, Rank owner, Rank holder, bool audit, bool here) {
             return self.rule.fire({step, owner, holder, audit, here});
           })
      .def_prop_rw(
          "trigger",
          [](const ModelFault& self) {
            const Trigger::State& state = self.spec.trigger.state();
            return TriggerState(state.occasions, state.started, state.spent);
          },
          [](ModelFault& self, const TriggerState& state) {
            const auto& [occasions, started, spent] = state;
            self.spec.trigger.state() = {occasions, started, spent};
          });
}

void bind_records(nb::module_& module) {
  nb::class_<CheckOutline>(module, "Check")
      .def(nb::init<std::string, Step, std::string, double, std::string>());
  nb::enum_<Unit>(module, "Unit")
      .value("trial", Unit::trial)
      .value("clean_run", Unit::clean_run)
      .value("repeat", Unit::repeat);
  nb::class_<Stretch>(module, "Stretch")
      .def(nb::init<decltype(Stretch::scores), decltype(Stretch::alarms)>());
  nb::class_<CampaignRecord>(module, "Trial")
      .def_ro("rank", &CampaignRecord::rank)
      .def_ro("fault", &CampaignRecord::fault)
      .def_rw("changed", &CampaignRecord::changed)
      .def_rw("device", &CampaignRecord::device);
  nb::class_<CampaignFacts>(module, "Facts")
      .def(nb::init<>())
      .def_rw("device", &CampaignFacts::device)
      .def_rw("exact", &CampaignFacts::exact)
      .def_rw("trials_per_second", &CampaignFacts::trials_per_second)
      .def_rw("notes", &CampaignFacts::notes);
  nb::class_<TrialDesign>(module, "Design")
      .def_ro("trials", &TrialDesign::trials)
      .def_ro("first_firing", &TrialDesign::first_firing)
      .def_ro("horizon", &TrialDesign::horizon)
      .def_ro("cost_steps", &TrialDesign::cost_steps)
      .def_ro("repeat_every", &TrialDesign::repeat_every)
      .def("step_of", &TrialDesign::step_of)
      .def("clean_runs", &TrialDesign::clean_runs)
      .def("clean_seed", &TrialDesign::clean_seed)
      .def("clean_length", &TrialDesign::clean_length);
}

void bind_model_campaign(nb::module_& module) {
  module.def("campaign_shape", [](const Settings& settings) {
    const CampaignShape shape = CampaignShape::read(settings.document().root());
    return std::tuple(shape.seed, shape.nodes, shape.gpus_per_node, shape.steps);
  });
  module.def("campaign_sites", &ModelCampaign::sites_of);
  module.def("try_output",
             [](const std::string& path) { const OutputFile unwritten(path, Overwrite::allow); });
  nb::class_<ModelCampaign>(module, "Campaign")
      .def(nb::init<const Settings&, const ModelPlaces&, const ReachedPlaces&,
                    std::vector<CheckOutline>, const std::string&, std::int64_t, const Names&>())
      .def_prop_ro("design", [](const ModelCampaign& self) { return self.outline().design; })
      .def("draw", &ModelCampaign::draw)
      .def("alone", &ModelCampaign::alone)
      .def("set_checks", &ModelCampaign::set_checks)
      .def("judge", &ModelCampaign::judge)
      .def("open_journal", &ModelCampaign::open_journal, nb::arg().none())
      .def("close_journal", &ModelCampaign::close_journal)
      .def("has", &ModelCampaign::has)
      .def("add_baseline", &ModelCampaign::add_baseline)
      .def("add_clean", &ModelCampaign::add_clean)
      .def("score_first_firing", &ModelCampaign::score_first_firing)
      .def("add_trial", &ModelCampaign::add_trial)
      .def("finish", &ModelCampaign::finish, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void add_observed(ObservedScores& observed, Step step,
                  const std::map<std::string, double>& scores) {
  std::vector<double> row;
  row.reserve(observed.checks.size());
  for (const ObservedScores::Scored& scored : observed.checks) {
    const auto found = scores.find(scored.check.name);
    row.push_back(found == scores.end() ? NAN : stored_score(found->second));
  }
  observed.add(step, row);
}

// Scores from either may be counted as the other's.
bool is_alike(const ObservedScores& one, const ObservedScores& other) {
  return one.ranks == other.ranks &&
         std::ranges::equal(one.checks, other.checks, [&](const auto& a, const auto& b) {
           return a.check.to_json() == b.check.to_json() &&
                  one.settings_of(a.check) == other.settings_of(b.check);
         });
}

void bind_observed_scores(nb::module_& module) {
  nb::class_<ObservedScores>(module, "ObservedScores")
      .def("__init__",
           [](ObservedScores* self, const std::string& scenario, int ranks,
              const std::vector<CheckOutline>& checks) {
             Document::parse(scenario, "the settings of the checks");
             new (self) ObservedScores{scenario, ranks};
             for (const CheckOutline& check : checks) self->checks.push_back({check});
           })
      .def_static("read", [](const std::string& path) { return ObservedScores::read(path); })
      .def("is_like", is_alike)
      .def("add", add_observed)
      .def("write", [](const ObservedScores& self, const std::string& path) {
        OutputFile::remove_leftovers(path);
        self.write(path);
      });
}

}  // namespace

void bind_faults(nb::module_& module) {
  bind_model_unit(module);
  bind_model_faults(module);
  bind_records(module);
  bind_model_campaign(module);
  bind_observed_scores(module);
}

}  // namespace ringfault::python
