#include "ringfault/recover/ledger.hpp"

#include <algorithm>

#include "ringfault/kernels/fingerprint.hpp"

namespace ringfault {
namespace {

// 128 MiB, of which the older half goes when it is full: always 500 steps of 16,384 ranks.
constexpr std::int64_t kMostLedgerEntries = 1 << 24;

}  // namespace

Flow Ledger::inspect(Stage stage, Step step, Trainer& trainer) {
  std::vector<std::uint64_t>& rows = state_.rows;
  if (stage == Stage::own_gradient) {
    const std::int64_t width = trainer.placement().ranks() + 1;
    if (width != state_.width || step < state_.first || step > end()) state_ = {width, step};
    rows.resize((step - state_.first) * width);
    if (std::ssize(rows) + width > kMostLedgerEntries)
      forget_through((state_.first + step - 1) / 2);
    for (const Summary& gradient : trainer.own_gradients()) rows.push_back(gradient.fingerprint);
    rows.push_back(0);
  } else if (stage == Stage::reduced_gradient) {
    for (Rank rank = 0; rank < trainer.placement().ranks(); ++rank)
      rows.back() += fingerprint::word_term(trainer.readings()[rank].gradient.fingerprint, rank);
  }
  return Flow::go_on;
}

Step Ledger::end() const {
  return state_.first + (state_.rows.empty() ? 0 : std::ssize(state_.rows) / state_.width);
}

std::span<const std::uint64_t> Ledger::row(Step step) const {
  if (step < state_.first || step >= end()) return {};
  return std::span(state_.rows).subspan((step - state_.first) * state_.width, state_.width);
}

void Ledger::forget_through(Step step) {
  const Step forgotten = std::clamp(step + 1, state_.first, end()) - state_.first;
  state_.rows.erase(state_.rows.begin(), state_.rows.begin() + forgotten * state_.width);
  state_.first += forgotten;
}

}  // namespace ringfault
