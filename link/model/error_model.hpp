#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/link/model/port_counters.hpp"

namespace ringfault::link {

// What a model's errors come to in the long run.
struct ErrorProfile {
  double pre_fec_ber = 0;
  // The shares of all codewords, by symbols corrected, and of those that cannot be.
  std::array<double, kHistogramBins> histogram{1};
  double codeword_loss = 0;
  double block_loss = 0;
  // A long burst takes several blocks in a row, and that is one loss.
  double blocks_per_loss = 1;
  double bits_per_wrong_symbol = 1;
  // In the stream that the decoder passes on.
  double post_fec_ber = 0;

  // Losses start at this rate per byte of the stream, and each takes loss_bytes() with it.
  double losses_per_byte(Line line) const;
  double loss_bytes(Line line) const {
    return post_fec_ber > 0 ? 0 : blocks_per_loss * line.block_bytes();
  }
  // Of full frames.
  double frame_loss(Line line) const;
};

// Gives the positions of the wrong bits, in order, and kNever when there are no more.
using ErrorStream = std::function<std::int64_t()>;
inline constexpr std::int64_t kNever = std::int64_t{1} << 61;

// How many trials fail before the first success.
std::int64_t geometric_gap(double probability, RandomSequence& random);

// How a degraded link errs. `scale` multiplies its error rate, for one that gets worse.
class ErrorModel {
 public:
  ErrorModel() = default;
  ErrorModel(const ErrorModel&) = delete;
  ErrorModel& operator=(const ErrorModel&) = delete;
  virtual ~ErrorModel() = default;

  virtual std::string description() const = 0;
  // Its positions are then in the decoded stream, and not on the line.
  virtual bool after_fec() const { return false; }
  virtual ErrorProfile profile(double scale) const = 0;
  // `random` and the model must outlive the stream.
  virtual ErrorStream stream(double scale, RandomSequence& random) const = 0;
};

inline constexpr double kLargestBer = 0.5;

std::shared_ptr<const ErrorModel> independent_errors(double ber, Line line);
std::shared_ptr<const ErrorModel> errors_after_fec(double ber);

// Gilbert and Elliott's: no errors between bursts, and half of the bits wrong within them. A
// burst's length is geometric with this mean, in bits.
std::shared_ptr<const ErrorModel> burst_errors(double ber, double burst_length, Line line);
// Beyond this the bursts would leave no room between them.
double largest_burst_ber(double burst_length);

// Reads `pre_fec_ber` and `burst_length`, or `post_fec_ber`, or `histogram` and `histogram_port`.
// Null if the table has none of them.
std::shared_ptr<const ErrorModel> read_error_model(const Table& table, Line line,
                                                   std::vector<std::string>& notes);

}  // namespace ringfault::link
