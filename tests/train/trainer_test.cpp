#include <cmath>
#include <set>

#include "ringfault/train/model/decoder/decoder.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

TEST(Training, LearnsInBothPrecisions) {
  std::vector<std::uint64_t> fingerprints;
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    const RunResult result =
        run_tiny({precision, "train.steps=400", "train.learning_rate=3e-3", "checks={}"});
    EXPECT_NEAR(result.first_loss.value_or(0), std::log(123), 0.05);
    // Letter frequencies alone give about 3.
    EXPECT_LT(result.final_state.held_out_loss, 2.5);
    EXPECT_TRUE(result.final_state.replicas_agree);
    fingerprints.push_back(result.final_state.fingerprint);
  }
  EXPECT_NE(fingerprints[0], fingerprints[1]);
}

TEST(Training, TheExampleModelHasPyTorchsParameterCount) {
  EXPECT_EQ(Decoder(ModelShape()).layout().parameter_count, 120'576);
  const ModelShape gpt2{.layers = 12, .width = 768, .positions = 1024, .vocabulary = 50257};
  EXPECT_EQ(Decoder(gpt2).layout().parameter_count, 124'439'808);
}

TEST(Training, SchedulesFollowTheirClosedForms) {
  const auto schedule = [](const char* name) {
    return tiny_config({name, "train.warmup_steps=10", "train.final_learning_rate=2e-3"})
        .training.optimizer.schedule;
  };
  const Schedule cosine = schedule("train.schedule=cosine");
  EXPECT_DOUBLE_EQ(cosine.learning_rate(1), 1e-3);
  for (Step step = 10; step <= 30; ++step) {
    EXPECT_NEAR(cosine.learning_rate(step),
                6e-3 + 4e-3 * std::cos(M_PI * static_cast<double>(step - 10) / 20), 1e-16);
  }
  EXPECT_DOUBLE_EQ(schedule("train.schedule=linear").learning_rate(15), 8e-3);
}

TEST(Training, SkipsANonfiniteStepOnlyWhenAsked) {
  const std::string fault = faults({"kind='inf', step=5"});
  EXPECT_EQ(run_tiny({fault, "checks={}"}).damage, Damage::fatal);
  const RunResult guarded = run_tiny({fault, "checks={}", "train.skip_nonfinite=true"});
  EXPECT_EQ(guarded.skipped_steps, 1);
  EXPECT_TRUE(guarded.final_state.finite);
}

TEST(Training, ATapCanReplaceACheckpointWrite) {
  struct : Tap {
    void checkpoint(Step step, Next next) override {
      if (step != 10) next();
    }
  } forgetful;
  const Scratch scratch;
  const RunConfig config = tiny_config({"train.checkpoint_dir=" + scratch.path()});
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  trainer.taps().attach(forgetful);
  Checkpoints checkpoints(config.training.checkpoints, Overwrite::refuse, true);
  for (const Step step : {10, 20}) checkpoints.save(trainer, step);
  EXPECT_THAT(scratch.names(), testing::ElementsAre("step-00000020.safetensors"));
}

// Replaces the update of rank 1 and, if asked, the all-reduce with nothing.
struct OmittingTap final : Tap {
  void operation(const Work& work, const OperationLabel& /*label*/, const Operation& operation,
                 NextOperation next) override {
    if (work.rank != 1 || !std::holds_alternative<op::Update>(operation)) next(operation);
  }
  void all_reduce(Step /*step*/, Trainer& /*trainer*/, Next next) override {
    if (reduce) next();
  }

  bool reduce = true;
};

TEST(Taps, CanReplaceAnOperationOrTheCollective) {
  const RunConfig config = tiny_config({});
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  OmittingTap tap;
  trainer.taps().attach(tap);
  const auto weights = [&] {
    std::vector<std::uint64_t> by_rank;
    trainer.gather(by_rank,
                   [](Replica& replica, Rank) { return replica.fingerprint(replica.weights()); });
    return by_rank;
  };
  const std::uint64_t initial = weights()[0];
  trainer.run_step(1);
  const std::uint64_t updated = weights()[0];
  EXPECT_NE(updated, initial);
  EXPECT_THAT(weights(), testing::ElementsAre(updated, initial, updated, updated));
  tap.reduce = false;
  trainer.run_step(2);
  EXPECT_NE(weights()[0], weights()[2]);
}

TEST(Training, AnUntiedTokenTableIsUpdatedOnlyInTheRowsOfTheStep) {
  for (const char* device : {"cluster.device=cpu", "cluster.device=cuda-emulated"}) {
    const RunConfig config = tiny_config({device, "model.tied=false", "cluster.nodes=2"});
    LocalMachine local(config);
    Trainer trainer(config.training, local.machine());
    const auto weights = [&] {
      std::vector<float> values;
      trainer.export_state(Replica::kWeights,
                           [&](auto piece) { values.assign(piece.begin(), piece.end()); });
      return values;
    };
    // From the second step on, momentum would also move the rows of the first.
    for (Step step = 1; step <= 2; ++step) {
      std::set<std::uint32_t> tokens;
      std::vector<std::uint32_t> batch(28);
      for (const Rank rank : {0, 1}) {
        config.training.dataset.training_batch(step, rank, batch);
        tokens.insert(batch.begin(), batch.begin() + 14);
      }
      const std::vector<float> before = weights();
      trainer.run_step(step);
      const std::vector<float> after = weights();
      for (int i = 0; i < 123 * 12; ++i)
        ASSERT_EQ(after[i] != before[i], tokens.contains(i / 12)) << i;
      EXPECT_NE(after.back(), before.back()) << "the output layer is dense";
    }
  }
}

}  // namespace
}  // namespace ringfault::test
