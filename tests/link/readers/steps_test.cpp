#include "files.hpp"
#include "support/program.hpp"

namespace ringfault::readers {
namespace {

// Step, seconds, loss and norm of the last record; -1 for what is unknown.
std::array<double, 4> last_step_in(const std::string& text) {
  const StepRecord record = read_text(text).runs.at(0).steps.back();
  return {static_cast<double>(record.step.value_or(-1)), record.seconds.value_or(-1),
          record.loss.value_or(-1), record.grad_norm.value_or(-1)};
}

TEST(StepLogs, EachTrainerHasItsOwnLine) {
  const std::vector<std::pair<std::string, std::array<double, 4>>> cases{
      {" iteration  7/ 90 | elapsed time per iteration (ms): 250.0 | lm loss: 3.5E+00 | loss "
       "scale: 8.0 | grad norm: 2.0 |\n",
       {7, 0.25, 3.5, 2}},
      {" iteration  7/ 90 | elapsed time per iteration (s): 10\n5.5 | lm lo\nss: 3.5 |\n",
       {7, 105.5, 3.5, -1}},
      {" iteration  7/ 90 | lm loss: 3.5 | elapsed time per iteration (ms): 25", {7, -1, 3.5, -1}},
      {"completed step: 7, seconds: 0.5, lm_loss: 9, loss: 3.5   \n", {7, 0.5, 3.5, -1}},
      {"Training epoch 1, iteration 0/99 | global_step: 100 | reduced_train_loss: 3.5 | "
       "train_step_timing in s: 2\n",
       {100, 2, 3.5, -1}},
      {"Epoch 2: 7%| | 7/100 [00:09<01:00, train_loss=4, train_step_timing in s=9]\rEpoch 2: 7%| | "
       "7/100 [00:09<01:00, val_loss=9, train_loss=3.5, train_step_timing in s=2]\n",
       {207, 2, 3.5, -1}},
      {"2026-03-02 09:00:00 [step=10/90]\n2026-03-02 09:00:05 [step=20/90]\n  "
       "optim/total_grad_norm=1,250\n  train/CrossEntropyLoss=3.5\n",
       {20, 0.5, 3.5, 1250}},
      {"[batch=7/90]:\n\t Train time/batch: 6\n\t Train loss/train/total: 3.5\n\t Train "
       "throughput/batches_per_sec: 4\n",
       {7, 0.25, 3.5, -1}},
      {"[2026-03-02 09:00:00,000] step=10, skipped=0\n[2026-03-02 09:00:05,000] step=20, "
       "skipped=0\n",
       {20, 0.5, -1, -1}},
      {" iteration  7/ 90 | elapsed time per iteration (ms): 250.0 |\n[2026-03-02 09:00:05,000] "
       "step=8, skipped=0\n",
       {7, 0.25, -1, -1}},
      {"elapsed time per iteration (ms): 250.0\n", {-1, 0.25, -1, -1}},
      {"2026-03-02 09:00:00,000 - step: 10  loss: 4  tps: 9\n2026-03-02 09:00:05,000 - step: 20  "
       "loss: 3  grad_norm: 1.5  tps: 9\n2026-03-02 09:00:06,000 - validate step: 20  loss: 9\n",
       {20, 0.5, 3, 1.5}},
      {"iter 30: loss 2.5, time 125.00ms, mfu 3.1%\nstep 30: train loss 9, val loss 9\n",
       {30, 0.125, 2.5, -1}},
      {"step 3 | loss: 2.5 | lr 1e-4 | norm: 0.5 | dt: 500.00ms | tok/sec: 9\n",
       {3, 0.5, 2.5, 0.5}},
      {"step:1/9 train_time:100ms step_avg:100ms\nstep:2/9 train_time:350ms "
       "step_avg:175ms\nstep:2/9 val_loss:7 train_time:351ms\n",
       {2, 0.25, -1, -1}},
      {"s:4 trl:2.5 lr:0.1 norm:1.5\ns:4 tel:9\n", {4, -1, 2.5, 1.5}},
      {"step    4/74 | loss 2.5 (+nanz)| norm 1.5 (+nanz)| lr 1e-06 | 250.00 ms | 50% bf16 MFU | 9 "
       "tok/s\n",
       {4, 0.25, 2.5, 1.5}},
      {"step 4/74: train loss 2.5 (125.0 ms, 9 tok/s)\n", {4, 0.125, 2.5, -1}},
      {" 5%|#| 5/99\r{'loss': '2.5', 'grad_norm': '1.5', 'epoch': '1'}\n{'eval_loss': 9}\n",
       {-1, -1, 2.5, 1.5}},
      {R"({"log_history": [{"loss": 2.5, "step": 5}, {"eval_loss": 9, "step": 6}, {"train_loss": 9, "step": 6}]})",
       {5, -1, 2.5, -1}},
      {"   \"loss\": 2.5,\n   \"step\": 5\n   \"step\": 6\n", {5, -1, 2.5, -1}},
      {"Iteration;Step time (ms);Loss\n5;250,0;2,5\n", {5, 0.25, 2.5, -1}},
      {"step,time\n1,2.5\n2,2.25\n3,2.75\n", {3, 2.75, -1, -1}},
      {"step,time\n1,2\n2,4\n3,7\n", {3, 3, -1, -1}},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(last_step_in(text), expected) << text;
}

TEST(StepLogs, RanksThatRepeatAStepCountOnceAndARestartIsAnotherRun) {
  const auto line = [](const std::string& front, int step, int milliseconds) {
    return front + " iteration " + std::to_string(step) +
           "/ 9 | elapsed time per iteration (ms): " + std::to_string(milliseconds) + " |\n";
  };
  const Evidence evidence =
      read_text(line("0: [2026-03-02 09:00:00]", 1, 500) + line("0:", 2, 500) + line("1:", 1, 750) +
                line("0:", 3, 500) + line("0:", 2, 250));
  ASSERT_EQ(evidence.runs.size(), 2U);
  EXPECT_EQ(evidence.runs[0].steps.size(), 3U);
  EXPECT_EQ(evidence.runs[0].steps[0].seconds, 0.75);
  EXPECT_EQ(evidence.runs[0].steps[0].end_time, kMonday);
  EXPECT_EQ(evidence.runs[1].steps.at(0).seconds, 0.25);
}

TEST(StepLogs, ATableMayHaveARowForEachRank) {
  const Evidence evidence =
      read_text("rank,step,seconds,compute_seconds\n0,1,2,1\n0,2,2,1\n1,1,3,2.5\n1,2,2,1\n");
  ASSERT_EQ(evidence.runs.size(), 1U);
  EXPECT_EQ(evidence.runs[0].steps.size(), 2U);
  EXPECT_EQ(evidence.runs[0].steps[0].seconds, 3);
  EXPECT_EQ(evidence.runs[0].rank_times.at(2).compute_seconds, 2.5);
}

TEST(StepLogs, AResultsFileHasItsSteps) {
  const test::Scratch scratch;
  ASSERT_EQ(test::run_tiny_program({"--set=train.steps=3", "--out=" + scratch.path("r.h5")}).status,
            0);
  const Evidence evidence = read({scratch.path("r.h5")});
  ASSERT_EQ(evidence.runs.at(0).steps.size(), 3U);
  EXPECT_GT(evidence.runs[0].steps[2].loss, 0);
  EXPECT_FALSE(evidence.runs[0].simulated);
}

}  // namespace
}  // namespace ringfault::readers
