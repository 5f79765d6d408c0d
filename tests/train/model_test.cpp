#include <algorithm>
#include <tuple>

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// Keeps the operations of one type that rank 0 runs in the first step.
template <class Op>
std::vector<std::pair<OperationLabel, Op>> operations_of(const RunConfig& config) {
  struct : Tap {
    void operation(const Work& work, const OperationLabel& label, const Operation& operation,
                   NextOperation next) override {
      if (const auto* op = std::get_if<Op>(&operation); op != nullptr && work.rank == 0)
        seen.emplace_back(label, *op);
      next(operation);
    }
    std::vector<std::pair<OperationLabel, Op>> seen;
  } tap;
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  trainer.taps().attach(tap);
  trainer.run_step(1);
  return tap.seen;
}

TEST(Model, TheLayoutHasTheSizesOfTheProductsThatRun) {
  // In turn, the vocabulary, the MLP and the tokens are the longest side.
  for (const char* change : {"model.tied=false", "model.width=48", "train.micro_batch=64"}) {
    const RunConfig config = tiny_config({change});
    std::int64_t longest = 0, rows = 0;
    for (const auto& [label, product] : operations_of<op::MatMul>(config)) {
      longest = std::max({longest, product.rows, product.columns, product.depth});
      if (label.role == OperationLabel::Role::other) rows += product.rows;
    }
    EXPECT_EQ(config.training.layout.longest_product_side, longest) << change;
    EXPECT_EQ(config.training.layout.weight_gradient_rows, rows) << change;
  }
}

// Its token table lies between two other parameters, and its gradient is zero.
class TableInTheMiddle final : public Model {
 public:
  explicit TableInTheMiddle(const ModelShape& shape) : layout_{shape.tokens()} {
    layout_.add_parameter("before", {5});
    layout_.add_parameter("table", {shape.vocabulary, 2});
    layout_.add_parameter("after", {7});
  }

  const Layout& layout() const override { return layout_; }
  const Parameter& token_table() const override { return layout_.parameters[1]; }
  void draw_initial_weights(std::uint64_t /*seed*/, const Parameter& /*parameter*/,
                            std::int64_t /*first*/, std::span<float> values) const override {
    std::ranges::fill(values, 1.0F);
  }
  std::unique_ptr<const ModelPass> make_pass(const Backend& /*backend*/,
                                             Allocate /*allocate*/) const override {
    return std::make_unique<Pass>();
  }

 private:
  struct Pass final : ModelPass {
    void forward(const Inputs& in, Tensor loss) const override { in.emit({}, op::Zero{loss}); }
    void backward(const Inputs& in, Tensor gradient) const override {
      in.emit({}, op::Zero{gradient});
    }
  };

  Layout layout_;
};

TEST(Model, OnlyTheTokenTableIsUpdatedByRowsWhereverItLies) {
  RunConfig config = tiny_config({"model.tied=false"});
  config.training.model = std::make_shared<TableInTheMiddle>(config.training.shape);
  config.training.layout = config.training.model->layout();
  std::vector<std::tuple<std::int64_t, bool>> parts;
  for (const auto& [label, update] : operations_of<op::Update>(config))
    parts.emplace_back(update.weights.count, !update.rows.empty());
  EXPECT_THAT(parts, testing::ElementsAre(std::tuple(5, false), std::tuple(123 * 2, true),
                                          std::tuple(7, false)));
}

}  // namespace
}  // namespace ringfault::test
