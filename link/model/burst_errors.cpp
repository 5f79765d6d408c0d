#include <fmt/core.h>

#include <cmath>

#include "ringfault/link/model/error_model.hpp"

namespace ringfault::link {
namespace {

constexpr double kWrongInBurst = 0.5;

// The chances of being between bursts, and in one.
using States = std::array<double, 2>;

// The Markov chain, from one bit to the next.
struct Chain {
  Chain(double ber, double burst_length)
      : in_burst(std::min(ber, largest_burst_ber(burst_length)) / kWrongInBurst),
        leave(1 / burst_length),
        enter(std::min(1.0, leave * in_burst / (1 - in_burst))) {}

  States next(States now) const {
    return {now[0] * (1 - enter) + now[1] * leave, now[0] * enter + now[1] * (1 - leave)};
  }

  // From one state across a symbol: where it ends with the symbol right, and with it wrong.
  std::array<States, 2> across_symbol(int state) const {
    States right{};
    States wrong{};
    right[state] = 1;
    for (int bit = 0; bit < kSymbolBits; ++bit) {
      wrong[1] += right[1] * kWrongInBurst;
      right[1] *= 1 - kWrongInBurst;
      right = next(right);
      wrong = next(wrong);
    }
    return {right, wrong};
  }

  double in_burst, leave, enter;
};

// By the wrong symbols in each codeword of a group; the last count stands for all that are more.
constexpr int kCounts = kHistogramBins + 1;
using GroupCounts = std::array<std::array<States, kCounts>, kCounts>;

GroupCounts count_wrong_symbols(const Chain& chain, int codewords) {
  const std::array moves{chain.across_symbol(0), chain.across_symbol(1)};
  GroupCounts now{};
  now[0][0] = {1 - chain.in_burst, chain.in_burst};
  for (int symbol = 0; symbol < codewords * kCodewordSymbols; ++symbol) {
    GroupCounts after{};
    const bool second = symbol % codewords == 1;
    for (int cell = 0; cell < kCounts * kCounts; ++cell) {
      const int a = cell / kCounts;
      const int b = cell % kCounts;
      States& one_more =
          second ? after[a][std::min(b + 1, kCounts - 1)] : after[std::min(a + 1, kCounts - 1)][b];
      for (const int from : {0, 1}) {
        for (const int to : {0, 1}) {
          after[a][b][to] += now[a][b][from] * moves[from][0][to];
          one_more[to] += now[a][b][from] * moves[from][1][to];
        }
      }
    }
    now = after;
  }
  return now;
}

class BurstErrors final : public ErrorModel {
 public:
  BurstErrors(double ber, double length, Line line) : ber_(ber), length_(length), line_(line) {}

  std::string description() const override {
    return fmt::format("bursts of {:g} bits at a BER of {:g} before FEC", length_, ber_);
  }

  ErrorProfile profile(double scale) const override {
    const Chain chain(ber_ * scale, length_);
    const GroupCounts counts = count_wrong_symbols(chain, line_.group_codewords());
    ErrorProfile result{.pre_fec_ber = chain.in_burst * kWrongInBurst, .histogram = {}};
    // What is left of a burst at the end of a block is geometric again, and must be long enough.
    const double fatal_length = kHistogramBins * kSymbolBits * line_.group_codewords();
    result.blocks_per_loss += length_ / line_.block_bits() * std::exp(-fatal_length / length_);
    double wrong_symbols = 0;
    for (const int state : {0, 1}) {
      const States wrong = chain.across_symbol(state)[1];
      wrong_symbols += (state == 1 ? chain.in_burst : 1 - chain.in_burst) * (wrong[0] + wrong[1]);
    }
    if (wrong_symbols > 0)
      result.bits_per_wrong_symbol = kSymbolBits * result.pre_fec_ber / wrong_symbols;
    double group_loss = 0;
    for (int a = 0; a < kCounts; ++a) {
      for (int b = 0; b < kCounts; ++b) {
        const double chance = counts[a][b][0] + counts[a][b][1];
        (a < kHistogramBins ? result.histogram[a] : result.codeword_loss) += chance;
        if (std::max(a, b) == kHistogramBins) group_loss += chance;
      }
    }
    const int groups = line_.interleave / line_.group_codewords();
    result.block_loss = -std::expm1(groups * std::log1p(-std::min(group_loss, 1.0)));
    return result;
  }

  ErrorStream stream(double scale, RandomSequence& random) const override {
    const Chain chain(ber_ * scale, length_);
    std::int64_t burst_end = 0;
    if (random.uniform() < chain.in_burst) burst_end = 1 + geometric_gap(chain.leave, random);
    return [&random, chain, burst_end, next = std::int64_t{0}]() mutable {
      while (next < kNever) {
        next += geometric_gap(kWrongInBurst, random);
        if (next < burst_end) return next++;
        next = burst_end + 1 + geometric_gap(chain.enter, random);
        burst_end = next + 1 + geometric_gap(chain.leave, random);
      }
      return kNever;
    };
  }

 private:
  double ber_, length_;
  Line line_;
};

}  // namespace

double largest_burst_ber(double burst_length) {
  return kWrongInBurst * burst_length / (burst_length + 1);
}

std::shared_ptr<const ErrorModel> burst_errors(double ber, double burst_length, Line line) {
  return std::make_shared<BurstErrors>(ber, burst_length, line);
}

}  // namespace ringfault::link
