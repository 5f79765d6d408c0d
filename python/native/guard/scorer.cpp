#include <algorithm>

#include "ringfault/python/native/guard/guard_settings.hpp"
#include "ringfault/python/native/guard/rank_queries.hpp"

namespace ringfault::python {
namespace {

std::vector<Summary> summaries_in(const nb::bytes& by_rank) {
  std::vector<Summary> summaries(by_rank.size() / sizeof(Summary));
  std::ranges::copy_n(static_cast<const std::byte*>(by_rank.data()),
                      std::ssize(summaries) * std::int64_t{sizeof(Summary)},
                      std::as_writable_bytes(std::span(summaries)).begin());
  return summaries;
}

// Gives these ranks the one operation that has erred, as the input of whichever check is judged.
void set_erred(Measurements& measured, int ranks, const std::vector<Rank>& erred, double score,
               const std::string& name, int role) {
  measured.module_names = {name};
  measured.products.assign(ranks, {});
  for (const Rank rank : erred) measured.products.at(rank) = {score, 0, static_cast<Role>(role)};
  measured.recomputed = measured.attention = measured.products;
}

// Runs the catalog's rules on what Python has gathered, and holds the checks' memory.
class Scorer {
 public:
  using Rows = std::vector<History::Rows::value_type>;
  using Memory = std::pair<Rows, Rows>;

  Scorer(const GuardSettings& settings, int nodes, int gpus_per_node,
         std::vector<Rank> first_holders)
      : checks_(settings.checks),
        shape_{nodes, gpus_per_node, 0},
        placement_(shape_, std::move(first_holders)),
        memories_(checks_.size()) {}

  Rank recomputer_of(Rank owner, int distance) const {
    return placement_.layout().recomputer_of(owner, distance);
  }
  std::vector<Node> nodes_of(const std::vector<Rank>& ranks) const {
    return placement_.nodes_of(ranks);
  }

  // `first_holders`, unless it is empty, says who holds copies of the tensors that were measured.
  std::optional<Inspection> judge(const std::string& name, int stage, Step step,
                                  const Measurements& measured, const nb::object& job,
                                  const std::vector<Rank>& first_holders) {
    const std::vector<CheckRule>& rules = checks_.at(index_of(name)).rules;
    const auto rule = std::ranges::find(rules, static_cast<Stage>(stage), &CheckRule::stage);
    std::optional<Placement> of_copies;
    if (!first_holders.empty()) of_copies.emplace(shape_, first_holders);
    RankQueries queries(of_copies ? *of_copies : placement_, job);
    return rule->judge({step, measured, queries, memories_[index_of(name)]});
  }

  Memory memory(const std::string& check) const {
    const auto rows_of = [](const History& history) {
      return Rows(history.rows().begin(), history.rows().end());
    };
    const auto& [values, peaks] = memories_.at(index_of(check));
    return {rows_of(values), rows_of(peaks)};
  }

  void restore(const std::string& check, const Memory& memory) {
    const auto history_of = [](const Rows& rows) { return History({rows.begin(), rows.end()}); };
    memories_.at(index_of(check)) = {history_of(memory.first), history_of(memory.second)};
  }

 private:
  std::size_t index_of(const std::string& check) const {
    return std::ranges::find(checks_, check, &CheckSettings::name) - checks_.begin();
  }

  std::vector<GuardSettings::Check> checks_;
  ClusterShape shape_;
  Placement placement_;
  std::vector<CheckMemory> memories_;
};

void bind_measurements(nb::module_& module) {
  nb::class_<Measurements>(module, "Measurements")
      .def("__init__",
           [](Measurements* self, const nb::bytes& own, const nb::bytes& reduced) {
             new (self) Measurements{.own = summaries_in(own),
                                     .reduced = summaries_in(reduced),
                                     .may_have_spiky_data = true};
           })
      .def("set_erred", set_erred)
      .def_rw("first_rank", &Measurements::first_rank)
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
                              found.blame.reason, found.cleared, found.seen_on);
      });
  nb::class_<Scorer>(module, "Scorer")
      .def(nb::init<const GuardSettings&, int, int, std::vector<Rank>>())
      .def("recomputer_of", &Scorer::recomputer_of)
      .def("nodes_of", &Scorer::nodes_of)
      .def("judge", &Scorer::judge)
      .def("memory", &Scorer::memory)
      .def("restore", &Scorer::restore);
}

}  // namespace ringfault::python
