#include <algorithm>

#include "ringfault/python/native/guard/guard_settings.hpp"
#include "ringfault/python/native/guard/rank_queries.hpp"

namespace ringfault::python {
namespace {

// From each rank's Totals. Under a GradScaler, the gradient is that rank's `scales` times too
// large.
void read_gradients(const nb::list& by_rank, const std::vector<double>& scales,
                    std::vector<Summary>& summaries) {
  for (const nb::handle totals : by_rank) {
    const double scale = scales.empty() ? 1 : scales.at(summaries.size());
    const double norm = nb::cast<double>(totals.attr("norm")) / scale;
    summaries.push_back({.sum_of_squares = norm * norm,
                         .fingerprint = nb::cast<std::uint64_t>(totals.attr("fingerprint")),
                         .nans = nb::cast<std::int64_t>(totals.attr("nans")),
                         .infinities = nb::cast<std::int64_t>(totals.attr("infinities")),
                         .largest_magnitude = nb::cast<double>(totals.attr("largest")) / scale});
  }
}

// Runs the catalog's rules on what Python has gathered, and holds the checks' memory.
class Scorer {
 public:
  using Rows = std::vector<History::Rows::value_type>;
  using Memory = std::vector<std::pair<Rows, Rows>>;

  Scorer(const GuardSettings& settings, int nodes, int gpus_per_node, int shards)
      : checks_(settings.checks),
        placement_({nodes, gpus_per_node, 0}, shards),
        memories_(checks_.size()) {}

  Rank recomputer_of(Rank owner, int distance) const {
    return placement_.layout().recomputer_of(owner, distance);
  }
  std::vector<Node> nodes_of(const std::vector<Rank>& ranks) const {
    return placement_.nodes_of(ranks);
  }

  std::optional<Inspection> judge(const std::string& name, int stage, Step step,
                                  const Measurements& measured, const nb::object& job) {
    const auto check = std::ranges::find(checks_, name, &CheckSettings::name);
    const auto rule = std::ranges::find(check->rules, static_cast<Stage>(stage), &CheckRule::stage);
    RankQueries queries(placement_, job);
    return rule->judge({step, measured, queries, memories_[check - checks_.begin()]});
  }

  Memory memory() const {
    const auto rows_of = [](const History& history) {
      return Rows(history.rows().begin(), history.rows().end());
    };
    Memory memory;
    for (const auto& [values, peaks] : memories_)
      memory.emplace_back(rows_of(values), rows_of(peaks));
    return memory;
  }

  void restore(const Memory& memory) {
    const auto history_of = [](const Rows& rows) { return History({rows.begin(), rows.end()}); };
    for (std::size_t i = 0; i < memories_.size(); ++i)
      memories_[i] = {history_of(memory.at(i).first), history_of(memory.at(i).second)};
  }

 private:
  std::vector<GuardSettings::Check> checks_;
  Placement placement_;
  std::vector<CheckMemory> memories_;
};

void bind_measurements(nb::module_& module) {
  nb::class_<Measurements>(module, "Measurements")
      .def("__init__",
           [](Measurements* self, const nb::list& own, const nb::list& reduced,
              const std::vector<double>& scales) {
             new (self) Measurements{.may_have_spiky_data = true};
             read_gradients(own, scales, self->own);
             read_gradients(reduced, scales, self->reduced);
           })
      .def_rw("losses", &Measurements::losses)
      .def_rw("broken_seals", &Measurements::broken_seals)
      .def_rw("weights", &Measurements::weights)
      .def_rw("moment_bounds", &Measurements::moment_bounds)
      .def_rw("distances", &Measurements::distances)
      .def_rw("tensor_names", &Measurements::tensor_names)
      .def_rw("reduce_errors", &Measurements::reduce_errors)
      .def_rw("least_tolerance", &Measurements::least_tolerance);
  module.def("score_moments", [](double beta1, double beta2, double largest_norm,
                                 std::int64_t updates, double mean_norm, const nb::bytes& squares) {
    return score_moments({beta1, beta2, largest_norm}, updates, mean_norm, sketch_from(squares));
  });
  module.def("distance_moved", [](double squares, std::int64_t nonfinite, double rate,
                                  double largest_gradient, double largest_weight, double roundoff) {
    return distance_moved({.sum_of_squares = squares, .nans = nonfinite}, rate, [&] {
      return had_to_move(rate * largest_gradient, largest_weight, roundoff);
    });
  });
}

}  // namespace

void bind_scorer(nb::module_& module) {
  bind_measurements(module);
  nb::class_<Inspection>(module, "Inspection")
      .def_ro("score", &Inspection::score)
      .def_prop_ro("finding", [](const Inspection& self) -> nb::object {
        if (!self.finding) return nb::none();
        const Finding& found = *self.finding;
        return nb::make_tuple(found.kind, found.evidence, found.tensors, found.blame.ranks,
                              found.blame.reason, found.cleared);
      });
  nb::class_<Scorer>(module, "Scorer")
      .def(nb::init<const GuardSettings&, int, int, int>())
      .def("recomputer_of", &Scorer::recomputer_of)
      .def("nodes_of", &Scorer::nodes_of)
      .def("judge", &Scorer::judge)
      .def("memory", &Scorer::memory)
      .def("restore", &Scorer::restore);
}

}  // namespace ringfault::python
