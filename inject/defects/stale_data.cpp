#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/defect.hpp"

namespace ringfault {
namespace {

// The data loader is at the wrong place, and hands out a micro-batch of an earlier step or of
// another rank. It keeps no state, so an audit gets the same wrong micro-batch.
class StaleData final : public Defect {
 public:
  StaleData(Step steps_behind, std::optional<Rank> source, std::optional<Step> stuck_at)
      : steps_behind_(steps_behind), source_(source), stuck_at_(stuck_at) {}

  std::string action() const override {
    const std::string whose = source_ ? fmt::format("rank {}'s", *source_) : "its";
    if (stuck_at_) return fmt::format("takes {} data of step {} for", whose, step_read_in(0));
    if (steps_behind_ == 0) return fmt::format("takes {} data for", whose);
    return fmt::format("takes {} data of {} earlier for", whose, counted(steps_behind_, "step"));
  }
  const char* quantity() const override { return "the micro-batch's number"; }

  void after(const DefectCall& call) const override {
    if (!call.fires) return;
    const Step step = step_read_in(call.step);
    const Rank rank = source_.value_or(call.owner);
    call.config.dataset.training_batch(step, rank, call.replica->host_batch);
    const auto number = [&](Step of_step, Rank of_rank) {
      return static_cast<float>((of_step - 1) * call.config.cluster.ranks() + of_rank);
    };
    call.log(0, {DefectCall::kNoElement, number(call.step, call.owner), number(step, rank)});
  }

 private:
  Step step_read_in(Step step) const {
    return std::max<Step>(1, stuck_at_.value_or(step) - steps_behind_);
  }

  Step steps_behind_;
  std::optional<Rank> source_;
  std::optional<Step> stuck_at_;
};

}  // namespace

std::shared_ptr<const Defect> read_stale_data(const DefectContext& context) {
  const Table& fault = context.fault;
  if (!context.config.shape.tied) {
    fault.fail("site",
               "needs model.tied = true, since an untied token table is updated only in the rows "
               "that the right micro-batches use");
  }
  std::optional<Rank> source;
  if (fault.has("from_rank")) {
    source =
        static_cast<Rank>(fault.integer("from_rank", 0, {0, context.config.cluster.ranks() - 1}));
  }
  const Step steps_behind = fault.integer("by", source ? 0 : 1, {0});
  std::optional<Step> stuck_at;
  if (!fault.boolean("refresh", true)) stuck_at = fault.integer("step", 1, {1});
  if (steps_behind == 0 && !source && !stuck_at) fault.fail("by", "0 would change nothing");
  return std::make_shared<StaleData>(steps_behind, source, stuck_at);
}

}  // namespace ringfault
