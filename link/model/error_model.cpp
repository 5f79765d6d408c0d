#include "ringfault/link/model/error_model.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/link/model/histogram.hpp"

namespace ringfault::link {

double ErrorProfile::losses_per_byte(Line line) const {
  if (post_fec_ber > 0) return -8 * std::log1p(-post_fec_ber);
  // Where every block is lost, any rate that loses them all will do.
  return -std::log1p(-std::min(block_loss, 1 - 1e-12)) / loss_bytes(line);
}

double ErrorProfile::frame_loss(Line line) const {
  return -std::expm1(-losses_per_byte(line) *
                     (static_cast<double>(line.frame_bytes()) + loss_bytes(line)));
}

std::int64_t geometric_gap(double probability, RandomSequence& random) {
  if (probability >= 1) return 0;
  if (probability <= 0) return kNever;
  const double gap = random.exponential() / -std::log1p(-probability);
  return gap < static_cast<double>(kNever) ? static_cast<std::int64_t>(gap) : kNever;
}

std::shared_ptr<const ErrorModel> read_error_model(const Table& table, Line line,
                                                   std::vector<std::string>& notes) {
  const char* chosen = nullptr;
  for (const char* key : {"pre_fec_ber", "post_fec_ber", "histogram"}) {
    if (chosen != nullptr) table.forbid(key, fmt::format("cannot go with {}", chosen));
    if (table.has(key)) chosen = key;
  }
  if (!table.has("pre_fec_ber")) table.forbid("burst_length", "needs a pre_fec_ber");
  if (!table.has("histogram")) table.forbid("histogram_port", "needs a histogram");
  if (chosen == nullptr) return nullptr;
  if (const auto path = table.path("histogram")) {
    try {
      const Histogram counts = read_histogram(*path, table.text("histogram_port", ""));
      return errors_like(counts, line, notes);
    } catch (const InputError& error) {
      table.fail("histogram", error.what());
    }
  }
  const double ber = table.number(chosen, 0, {0, kLargestBer});
  if (table.has("post_fec_ber")) return errors_after_fec(ber);
  if (!table.has("burst_length")) return independent_errors(ber, line);
  const double length = table.number("burst_length", 1, {1, 1e6});
  if (ber > largest_burst_ber(length)) {
    table.fail(chosen, fmt::format("can be at most {:.3g} with bursts of {} bits",
                                   largest_burst_ber(length), length));
  }
  return burst_errors(ber, length, line);
}

}  // namespace ringfault::link
