#pragma once

#include <filesystem>
#include <optional>

#include "ringfault/link/model/error_model.hpp"

namespace ringfault::link {

// A port's measured count of codewords, by symbols corrected.
struct Histogram {
  std::string name;
  std::array<double, kHistogramBins> bins{};
  double uncorrectable = 0;

  double codewords() const { return std::accumulate(bins.begin(), bins.end(), uncorrectable); }
};

// Reads SONiC's two tables, mlxlink's text or JSON, or rows of a bin and its count. `port` chooses
// among several in one file. Throws InputError.
Histogram read_histogram(const std::filesystem::path& path, const std::string& port);

// SONiC's extrapolation: a line through the logarithms of the shares in bins 1 to 15.
struct TailFit {
  // Nothing with fewer than two such bins that are not empty.
  static std::optional<TailFit> of(const Histogram& histogram);

  double share_of(int bin) const;

  double intercept = 0, slope = 0;
  double r_squared = 0;
};

// Each codeword draws its number of wrong symbols: from the histogram up to its last count, and
// from the fitted line beyond. Where that is in doubt, `notes` is told.
std::shared_ptr<const ErrorModel> errors_like(const Histogram& histogram, Line line,
                                              std::vector<std::string>& notes);

}  // namespace ringfault::link
