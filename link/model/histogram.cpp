#include "ringfault/link/model/histogram.hpp"

#include <fmt/core.h>

#include <cmath>
#include <deque>

#include "ringfault/core/error.hpp"
#include "ringfault/core/statistics.hpp"

namespace ringfault::link {
namespace {

// SONiC sums its line up to here.
constexpr int kLastBin = 20;
using Shares = std::array<double, kLastBin + 1>;

class HistogramErrors final : public ErrorModel {
 public:
  // Bin 0 is left empty.
  HistogramErrors(std::string name, const Shares& shares, Line line)
      : name_(std::move(name)),
        shares_(shares),
        struck_(std::accumulate(shares.begin(), shares.end(), 0.0)),
        line_(line) {}

  std::string description() const override { return "errors fitted to the histogram in " + name_; }

  ErrorProfile profile(double scale) const override {
    scale = std::min(scale, 1 / struck_);
    ErrorProfile result{.histogram = {std::max(0.0, 1 - scale * struck_)}};
    for (int bin = 1; bin <= kLastBin; ++bin) {
      (bin < kHistogramBins ? result.histogram[bin] : result.codeword_loss) += scale * shares_[bin];
      result.pre_fec_ber += scale * shares_[bin] * bin / kCodewordBits;
    }
    result.block_loss =
        -std::expm1(line_.interleave * std::log1p(-std::min(result.codeword_loss, 1.0)));
    return result;
  }

  ErrorStream stream(double scale, RandomSequence& random) const override {
    const double chance = scale * struck_;
    return [this, &random, chance, codeword = geometric_gap(chance, random),
            due = std::deque<std::int64_t>()]() mutable {
      if (codeword >= kNever / kCodewordBits && due.empty()) return kNever;
      // A group's codewords alternate, so all of its errors are drawn before any is given out.
      const std::int64_t group = due.empty() ? codeword / line_.group_codewords() : -1;
      for (; codeword / line_.group_codewords() == group;
           codeword += 1 + geometric_gap(chance, random)) {
        strike(codeword, random, due);
        std::sort(due.begin(), due.end());
      }
      const std::int64_t position = due.front();
      due.pop_front();
      return position;
    };
  }

 private:
  // One bit in each of some neighbouring symbols.
  void strike(std::int64_t codeword, RandomSequence& random, std::deque<std::int64_t>& due) const {
    int wrong = 1;
    for (double left = random.uniform() * struck_;
         wrong < kLastBin && (left -= shares_[wrong]) >= 0;)
      ++wrong;
    const int width = line_.group_codewords();
    const std::int64_t first =
        codeword / width * kCodewordSymbols + random.below(kCodewordSymbols - wrong + 1);
    for (std::int64_t symbol = first; symbol < first + wrong; ++symbol) {
      due.push_back((symbol * width + codeword % width) * kSymbolBits + random.below(kSymbolBits));
    }
  }

  std::string name_;
  Shares shares_;
  double struck_;
  Line line_;
};

void doubt_the_fit(const Histogram& histogram, const TailFit& fit, int last,
                   std::vector<std::string>& notes) {
  const double unseen = fit.share_of(last + 1) * histogram.codewords();
  std::string doubt;
  if (last < kCorrectableSymbols && unseen > 10) {
    doubt =
        fmt::format("; the line puts {:.3g} codewords in bin {}, which is empty", unseen, last + 1);
  } else if (histogram.bins[last] > 10 * fit.share_of(last) * histogram.codewords()) {
    doubt = fmt::format("; bin {} lies far above the line, so the loss may be far higher", last);
  }
  notes.push_back(fmt::format("{}: the loss is extrapolated from bins 1 to {}, with R^2 = {:.2f}{}",
                              histogram.name, last, fit.r_squared, doubt));
}

}  // namespace

std::optional<TailFit> TailFit::of(const Histogram& histogram) {
  std::vector<WeightedPoint> points;
  for (int bin = 1; bin < kHistogramBins; ++bin) {
    if (histogram.bins[bin] == 0) continue;
    points.push_back(
        {static_cast<double>(bin), std::log10(histogram.bins[bin] / histogram.codewords())});
  }
  if (points.size() < 2) return std::nullopt;
  const LineFit line = fit_line(points);
  return TailFit{line.intercept, line.slope, line.r_squared};
}

double TailFit::share_of(int bin) const {
  return std::pow(10.0, intercept + slope * bin);
}

std::shared_ptr<const ErrorModel> errors_like(const Histogram& histogram, Line line,
                                              std::vector<std::string>& notes) {
  Shares shares{};
  int last = 0;
  for (int bin = 1; bin < kHistogramBins; ++bin) {
    shares[bin] = histogram.bins[bin] / histogram.codewords();
    if (shares[bin] > 0) last = bin;
  }
  const std::optional<TailFit> fit = TailFit::of(histogram);
  if (histogram.uncorrectable > 0) {
    shares[kHistogramBins] = histogram.uncorrectable / histogram.codewords();
  } else if (fit && fit->slope < 0) {
    for (int bin = last + 1; bin <= kLastBin; ++bin) shares[bin] = fit->share_of(bin);
    doubt_the_fit(histogram, *fit, last, notes);
  } else if (last <= 1) {
    notes.push_back(histogram.name +
                    ": no codeword has two errors, so errors are taken to be independent");
    return independent_errors(shares[1] / kCodewordBits, line);
  } else {
    throw InputError(fmt::format(
        "{}: the counts do not fall from bin to bin, so no loss can be extrapolated; add a row "
        "'uncorrectable' with that count",
        histogram.name));
  }
  return std::make_shared<HistogramErrors>(histogram.name, shares, line);
}

}  // namespace ringfault::link
