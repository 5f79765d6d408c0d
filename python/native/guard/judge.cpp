#include <algorithm>

#include "ringfault/detect/scoring/moments.hpp"
#include "ringfault/detect/scoring/nonfinite.hpp"
#include "ringfault/detect/scoring/reduce.hpp"
#include "ringfault/detect/scoring/reduced_norm.hpp"
#include "ringfault/detect/scoring/seal.hpp"
#include "ringfault/detect/scoring/spikes.hpp"
#include "ringfault/detect/scoring/update.hpp"
#include "ringfault/python/native/guard/data_spikes.hpp"
#include "ringfault/python/native/guard/guard_settings.hpp"
#include "ringfault/python/native/guard/rank_recomputer.hpp"

namespace ringfault::python {
namespace {

using Fingerprints = std::vector<std::uint64_t>;
using Names = std::vector<std::string>;
using Numbers = std::vector<double>;

// Where the ranks cannot repeat each other's work.
constexpr const char* kNoReplay = "this job cannot replay, so nothing tells a GPU from the data";

Summary counts_in(const nb::handle& totals) {
  return {.nans = nb::cast<std::int64_t>(totals.attr("nans")),
          .infinities = nb::cast<std::int64_t>(totals.attr("infinities"))};
}

std::vector<Sketch> sketches_from(const std::vector<nb::bytes>& by_rank) {
  std::vector<Sketch> sketches(by_rank.size());
  std::ranges::transform(by_rank, sketches.begin(), sketch_from);
  return sketches;
}

// detect/scoring, for numbers that Python has gathered by rank. `ranks` is for RankRecomputer, or
// None.
class Judge {
 public:
  using Memory = std::vector<std::pair<std::string, std::vector<History::Rows::value_type>>>;

  Judge(GuardSettings settings, int nodes, int gpus_per_node)
      : settings_(std::move(settings)), placement_({nodes, gpus_per_node, 0}) {}

  Rank along_ring(Rank rank, int distance) const { return placement_.along_ring(rank, distance); }
  std::vector<Node> nodes_of(const std::vector<Rank>& ranks) const {
    return placement_.nodes_of(ranks);
  }

  Inspection nonfinite(const nb::list& totals, const Names& tensors, bool reduced,
                       const nb::object& ranks) const {
    NonfiniteCount count;
    for (Rank rank = 0; rank < placement_.ranks(); ++rank) count.add(rank, counts_in(totals[rank]));
    if (count.score() == 0) return {};
    Finding finding = count.describe(tensors, reduced);
    finding.blame = reduced ? count.blame_copies(placement_) : blame_owners(count, ranks);
    return {count.score(), finding};
  }

  Inspection replay(Step step, double tolerance, const nb::object& ranks) const {
    RankRecomputer recomputer(placement_, ranks);
    return ReplayVote(recomputer, {tolerance}, placement_.ranks()).replay(step);
  }

  std::optional<Inspection> spikes(const std::string& check, Step step, Numbers values,
                                   double least_tolerance, const nb::object& ranks) {
    const SpikeSettings& settings = settings_.spikes.at(check);
    const auto confirm = [&](const std::vector<Rank>& suspects, std::string kind,
                             std::string evidence) -> Finding {
      if (ranks.is_none()) return {std::move(kind), std::move(evidence), {}, {{}, kNoReplay}, true};
      RankRecomputer recomputer(placement_, ranks);
      return ReplayVote(recomputer, {std::max(settings.audit.tolerance, least_tolerance)},
                        placement_.ranks())
          .confirm(step, suspects, std::move(kind), std::move(evidence));
    };
    // Megatron-LM's rule is kept as it is published.
    if (settings.against == SpikeSettings::Against::first_steps)
      return judge_spikes(settings, histories_[check], step, std::move(values), confirm);
    return judge_spikes_beyond_the_data(settings, histories_[check], histories_[check + ".peaks"],
                                        step, values, confirm);
  }

  std::optional<Inspection> reduced_norm(const Numbers& own, const Numbers& reduced,
                                         const Fingerprints& copies) const {
    return judge_reduced_norm(own, reduced, settings_.spikes.at("norm").threshold,
                              [&] { return vote_among(placement_, copies); });
  }

  Inspection reduce(const std::vector<nb::bytes>& own, const std::vector<nb::bytes>& reduced,
                    const Fingerprints& copies, double threshold, double roundoff,
                    int further_roundings) const {
    return judge_reduce(sketches_from(own), sketches_from(reduced), threshold,
                        [&] { return vote_among(placement_, copies); },
                        {roundoff, further_roundings});
  }

  Inspection fingerprints(const Fingerprints& weights,
                          const std::function<Names()>& differing) const {
    return judge_fingerprints(placement_, weights, differing);
  }

  Inspection moments(const Numbers& scores, double threshold,
                     const std::function<Fingerprints()>& states) const {
    return judge_moments(scores, threshold, [&] { return vote_among(placement_, states()); });
  }

  std::optional<Inspection> update(Step step, const Names& tensors, const Numbers& distances,
                                   const std::function<Fingerprints()>& states) {
    return judge_update(settings_.update, histories_["update"], step, tensors, distances,
                        [&] { return vote_among(placement_, states()); });
  }

  Memory memory() const {
    Memory memory;
    for (const auto& [check, history] : histories_)
      memory.emplace_back(check, std::vector(history.rows().begin(), history.rows().end()));
    return memory;
  }

  void restore(const Memory& memory) {
    histories_.clear();
    for (const auto& [check, rows] : memory)
      histories_[check] = History({rows.begin(), rows.end()});
  }

 private:
  Blame blame_owners(const NonfiniteCount& count, const nb::object& ranks) const {
    if (ranks.is_none()) return {{}, kNoReplay};
    if (const auto blame = RankRecomputer(placement_, ranks).compare_weights()) return *blame;
    return count.blame_owners(placement_, [&](int distance, const std::vector<Rank>& owners) {
      const nb::object totals = ranks.attr("ask")(distance, owners);
      Fingerprints values(placement_.ranks());
      for (const Rank owner : owners) values[owner] = finiteness(counts_in(totals[owner]));
      return values;
    });
  }

  GuardSettings settings_;
  Placement placement_;
  std::map<std::string, History> histories_;
};

void bind_scores(nb::module_& module) {
  nb::class_<Inspection>(module, "Inspection")
      .def_ro("score", &Inspection::score)
      .def_prop_ro("finding", [](const Inspection& self) -> nb::object {
        if (!self.finding) return nb::none();
        const Finding& found = *self.finding;
        return nb::make_tuple(found.kind, found.evidence, found.tensors, found.blame.ranks,
                              found.blame.reason, found.cleared);
      });
  module.def("judge_seals", judge_seals);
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

void bind_judge(nb::module_& module) {
  bind_scores(module);
  const nb::arg any;
  nb::class_<Judge>(module, "Judge")
      .def(nb::init<GuardSettings, int, int>())
      .def("along_ring", &Judge::along_ring)
      .def("nodes_of", &Judge::nodes_of)
      .def("nonfinite", &Judge::nonfinite, any, any, any, nb::arg().none())
      .def("replay", &Judge::replay)
      .def("spikes", &Judge::spikes, any, any, any, any, nb::arg().none())
      .def("reduced_norm", &Judge::reduced_norm)
      .def("reduce", &Judge::reduce)
      .def("fingerprints", &Judge::fingerprints)
      .def("moments", &Judge::moments)
      .def("update", &Judge::update)
      .def("memory", &Judge::memory)
      .def("restore", &Judge::restore);
}

}  // namespace ringfault::python
