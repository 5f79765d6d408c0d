#include "ringfault/recover/ledger.hpp"

#include <algorithm>

#include "ringfault/core/fingerprint.hpp"

namespace ringfault {
namespace {

// 8 MiB, of which the older half goes when it is full.
constexpr std::int64_t kMostEntriesByRank = 1 << 20;

}  // namespace

Flow Ledger::inspect(Stage stage, Step step, Trainer& trainer) {
  const int ranks = trainer.placement().ranks();
  if (stage == Stage::own_gradient) {
    if (ranks != state_.ranks || step < state_.first || step > end())
      state_ = {.first = step, .ranks = ranks};
    state_.by_rank.resize(std::max<Step>(0, steps_by_rank() - (end() - step)) * ranks);
    state_.rows.resize(step - state_.first);
    if (std::ssize(state_.by_rank) + ranks > kMostEntriesByRank) keep_by_rank(steps_by_rank() / 2);
    Row& row = state_.rows.emplace_back();
    for (Rank rank = 0; rank < ranks; ++rank) {
      row.own += fingerprint::word_term(
          state_.by_rank.emplace_back(trainer.own_gradients()[rank].fingerprint), rank);
    }
  } else if (stage == Stage::reduced_gradient) {
    for (Rank rank = 0; rank < ranks; ++rank)
      state_.rows.back().reduced +=
          fingerprint::word_term(trainer.readings()[rank].gradient.fingerprint, rank);
  }
  return Flow::go_on;
}

Step Ledger::steps_by_rank() const {
  return state_.by_rank.empty() ? 0 : std::ssize(state_.by_rank) / state_.ranks;
}

void Ledger::keep_by_rank(Step steps) {
  const Step kept = std::min(steps, steps_by_rank());
  state_.by_rank.erase(state_.by_rank.begin(), state_.by_rank.end() - kept * state_.ranks);
}

std::span<const std::uint64_t> Ledger::by_rank(Step step) const {
  const Step place = step - (end() - steps_by_rank());
  if (place < 0 || step >= end()) return {};
  return std::span(state_.by_rank).subspan(place * state_.ranks, state_.ranks);
}

void Ledger::forget_through(Step step) {
  const Step forgotten = std::clamp(step + 1, state_.first, end()) - state_.first;
  state_.rows.erase(state_.rows.begin(), state_.rows.begin() + forgotten);
  state_.first += forgotten;
  keep_by_rank(std::ssize(state_.rows));
}

}  // namespace ringfault
