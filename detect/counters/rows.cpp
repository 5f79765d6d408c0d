#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/per_replica.hpp"

namespace ringfault {
namespace {

struct TableMovement {
  TableMovement(Replica& replica, const TrainingConfig& config)
      : change(replica.allocate(DType::f32, config.model->token_table().count)),
        by_row(replica.allocate(DType::f32, 2 * config.shape.vocabulary)) {}

  Tensor change, by_row;
};

// An untied token table is updated sparsely. The score is the most rows that moved on one rank
// although no batch of the step had their token.
class RowsCheck final : public Check {
 public:
  explicit RowsCheck(Trainer& trainer)
      : trainer_(trainer),
        table_(trainer.config().model->token_table()),
        tokens_(trainer.config().shape),
        movements_(trainer) {}

  void begin(Step /*step*/, bool due) override {
    if (!due) return;
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      const Tensor change = movements_.of(replica, rank).change;
      replica.device().run(op::Zero{change});
      replica.device().run(op::Accumulate{change, table_.in(replica.weights()), -1});
    });
  }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage != Stage::updated_weights) return std::nullopt;
    tokens_.find(trainer_.config().dataset, step, trainer_.placement().ranks());
    trainer_.gather(strays_, [&](Replica& replica, Rank rank) { return strays_on(replica, rank); });
    const std::int64_t most = std::ranges::max(strays_);
    if (most == 0) return Inspection{};
    const Vote vote = vote_on_state(trainer_);
    return Inspection{
        static_cast<double>(most),
        Finding{"rows",
                fmt::format("{} of {} moved beside the {} that the step's batches use",
                            counted(most, "row"), table_.name, tokens_.ids().size()),
                {table_.name},
                vote.unanimous() ? Blame{{}, "every replica made the same update"}
                                 : blame_among_copies(vote)}};
  }

 private:
  std::int64_t strays_on(Replica& replica, Rank rank) {
    const TableMovement& movement = movements_.of(replica, rank);
    const ModelShape& shape = trainer_.config().shape;
    Device& device = replica.device();
    device.run(op::Accumulate{movement.change, table_.in(replica.weights())});
    device.run(op::Checksum{.matrix = movement.change,
                            .out = movement.by_row,
                            .rows = shape.vocabulary,
                            .columns = shape.width});
    std::vector<float> distances(shape.vocabulary);
    device.download(movement.by_row.slice(shape.vocabulary, shape.vocabulary),
                    std::as_writable_bytes(std::span(distances)));
    for (const std::uint32_t id : tokens_.ids()) distances[id] = 0;
    return std::ranges::count_if(distances, [](float distance) { return distance != 0; });
  }

  Trainer& trainer_;
  const Parameter& table_;
  TokensInUse tokens_;
  PerReplica<TableMovement> movements_;
  std::vector<std::int64_t> strays_;
};

}  // namespace

CheckRecipe read_rows_check(const Table& settings) {
  return {[origin = settings.where("every")](Trainer& trainer) {
    if (trainer.config().shape.tied)
      throw InputError(origin + ": needs model.tied = false, since a tied table has no idle rows");
    return std::make_unique<RowsCheck>(trainer);
  }};
}

}  // namespace ringfault
