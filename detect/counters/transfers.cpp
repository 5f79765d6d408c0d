#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/counters/rank_counts.hpp"

namespace ringfault {
namespace {

// The score is the most that one rank's pass and update bring to the host, as a share of the
// gradient's size. The ring is left out, since how it travels is the job's choice.
class TransfersCheck final : public CountingCheck {
 public:
  TransfersCheck(Trainer& trainer, double threshold)
      : CountingCheck(trainer),
        gradient_bytes_(static_cast<double>(trainer.config().layout.parameter_count) *
                        sizeof(float)),
        threshold_(threshold) {}

 private:
  void pass(const Work& work, Tensor /*gradient*/, Next next) override { meter(work, next); }
  void update(const Work& work, Next next) override { meter(work, next); }

  void meter(const Work& work, Next next) {
    const TransferCount& downloads = work.replica.device().counters().device_to_host;
    const std::int64_t before = downloads.bytes;
    next();
    count(work, downloads.bytes - before);
  }

  Inspection judge(const std::vector<std::int64_t>& by_rank) const override {
    const auto most = static_cast<double>(std::ranges::max(by_rank));
    Inspection inspection{most / gradient_bytes_};
    if (inspection.score <= threshold_) return inspection;
    inspection.finding = {
        "transfers",
        fmt::format(
            "{} went to the host in one step on {}, {:.3g} times the gradient", format_size(most),
            numbered("rank", ranks_above(by_rank, threshold_ * gradient_bytes_)), inspection.score),
        {},
        blame_the_code()};
    return inspection;
  }

  double gradient_bytes_, threshold_;
};

}  // namespace

CheckRecipe read_transfers_check(const Table& settings) {
  const double threshold = settings.number("threshold", 0.1, {});
  return {[threshold](Trainer& trainer) {
            return std::make_unique<TransfersCheck>(trainer, threshold);
          },
          {threshold, Limit::Kind::statistical}};
}

}  // namespace ringfault
