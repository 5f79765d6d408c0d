#include <gmock/gmock.h>

#include "support/simulations.hpp"

namespace ringfault::test {
namespace {

// Eight layers on 4 nodes of 4 GPUs. The output layer is too small to count, and a micro-batch's
// activations have 2 MiB.
sim::SimConfig parallel_job(const Changes& changes) {
  return sim_config({"cluster={nodes=4, gpus_per_node=4, gpu='h100'}",
                     "model={layers=8, width=1024, heads=16, context=1024, vocabulary=2}",
                     "train.global_batch=32", "sim={engine='fast', collective='rails', steps=3}"},
                    changes);
}

sim::SimResult run_parallel_job(const Changes& changes) {
  const sim::SimConfig config = parallel_job(changes);
  return sim::Simulation(config, false).run();
}

// Traffic takes no time.
Changes on_a_perfect_network(Changes changes) {
  changes.emplace_back(
      "network={bandwidth='9000TB/s', nvlink_bandwidth='9000TB/s', latency='0s', "
      "nvlink_latency='0s'}");
  return changes;
}

double exposed(const sim::SimConfig& config, sim::Transfer::Axis axis) {
  return config.clean.exposed.at(static_cast<std::size_t>(axis)).count();
}

TEST(Parallel, GroupsAreThoseOfMegatron) {
  // The example in Megatron-LM's initialize_model_parallel: 16 GPUs, tensor 2 and pipeline 4.
  const ParallelDims dims = parallel_job({"parallel={tensor=2, pipeline=4}"}).workload.dims();
  const auto group_with = [](RankGroups groups, Rank rank) {
    std::vector<Rank> ranks(groups.size);
    for (int i = 0; i < groups.size; ++i) ranks[i] = groups.member(groups.group_of(rank), i);
    return ranks;
  };
  EXPECT_THAT(group_with(dims.tensor_groups(), 7), testing::ElementsAre(6, 7));
  EXPECT_THAT(group_with(dims.replica_groups(), 7), testing::ElementsAre(5, 7));
  EXPECT_THAT(group_with({dims.ranks_per_stage(), 4}, 7), testing::ElementsAre(3, 7, 11, 15));
}

TEST(Parallel, AModelHasItsPublishedSize) {
  const auto parameters = [](const char* model) {
    return parallel_job({model}).workload.model()->parameters();
  };
  // Without the norms' weights.
  EXPECT_EQ(parameters("model={family='llama', layers=80, width=8192, heads=64, kv_heads=8, "
                       "mlp_width=28672, context=8192}"),
            70'553'706'496 - 161 * 8192);
  EXPECT_NEAR(parameters("model={layers=96, width=12288, heads=96, context=2048}"), 174.6e9, 0.1e9);
}

// Narayanan et al. (2021): the bubble is (p - 1) / (v m) of the compute.
TEST(Parallel, APipelineHasTheKnownBubble) {
  for (const int chunks : {1, 2}) {
    const sim::SimConfig config = parallel_job(
        on_a_perfect_network({fmt::format("parallel={{pipeline=4, virtual_stages={}}}", chunks)}));
    const Duration passes = config.clean.compute - Duration(config.workload.estimate().optimizer);
    EXPECT_NEAR(config.clean.bubble / passes, 3.0 / (chunks * 8), 0.01) << chunks;
  }
}

TEST(Parallel, TensorGroupsUseNvlinkInsideANodeAndTheNicsBeyondIt) {
  using enum sim::Transfer::Axis;
  // Each micro-batch has four all-reduces in each of the 8 layers, and six if it recomputes.
  const double inside = 6 * (1e-6 + 0x1p21 / 4 / 450e9);
  EXPECT_NEAR(exposed(parallel_job({"parallel.tensor=4"}), tensor), 8 * 8 * 4 * inside, 1e-12);
  EXPECT_NEAR(exposed(parallel_job({"parallel.tensor=4", "model.recompute=true"}), tensor),
              8 * 8 * 6 * inside, 1e-12);
  // With overlap, one is left in each of the 16 passes.
  EXPECT_NEAR(exposed(parallel_job({"parallel={tensor=4, tensor_overlap=true}"}), tensor),
              16 * inside, 1e-12);
  const double on_four_rails = 14 * (5e-6 + 0x1p21 / 8 / 4 / 50e9);
  EXPECT_NEAR(exposed(parallel_job({"parallel.tensor=8"}), tensor), 16 * 8 * 4 * on_four_rails,
              1e-12);
}

TEST(Parallel, DataParallelGroupsShareTheirNicsAndHideBehindThePasses) {
  using enum sim::Transfer::Axis;
  const auto waited = [](Changes changes) {
    changes.insert(changes.begin(),
                   {"parallel={tensor=4, overlap=false}", "sim.gradient_size=40MB"});
    return exposed(parallel_job(changes), data);
  };
  EXPECT_NEAR(waited({}), 6 * (5e-6 + 10e6 / 50e9), 1e-12);
  EXPECT_NEAR(waited({"network.nics_per_node=2"}), 6 * (5e-6 + 10e6 / 25e9), 1e-12);
  // Only the last of four buckets is left when the passes end.
  EXPECT_NEAR(waited({"parallel.overlap=true", "sim.bucket_size=10MB"}), 6 * (5e-6 + 2.5e6 / 50e9),
              1e-12);
  // A reduce-scatter of the gradient, and an all-gather of 16-bit weights.
  const double weights = 2 * (8 * 12 * 1024 * 1024 + 2 * 1024) / 4.0;
  EXPECT_NEAR(waited({"parallel.sharding=optimizer"}), 6 * 5e-6 + 3 * (10e6 + weights / 4) / 50e9,
              1e-12);
}

TEST(Parallel, FsdpOnASlowNetworkTakesAsLongAsItsTraffic) {
  const sim::SimConfig config =
      parallel_job({"parallel.sharding=full", "network={bandwidth='10MB/s'}"});
  // Each of 2 micro-batches gathers 2 bytes for a weight twice, and scatters 4, on four rails.
  const double bytes = 2 * 8.0 * 8 * 12 * 1024 * 1024 * 15 / 16;
  EXPECT_NEAR(config.clean.time.count() / (bytes / 40e6), 1, 0.01);
}

TEST(Parallel, ASlowGpuHoldsUpItsStageAndThroughItTheJob) {
  const Changes job = on_a_perfect_network(
      {"parallel={tensor=2, pipeline=4}", "slow_gpus=[{rank=13, factor=1.5}]"});
  const sim::SimConfig config = parallel_job(job);
  const double passes = config.clean.compute.count() - config.workload.estimate().optimizer;
  const sim::SimResult result = run_parallel_job(job);
  // The last stage is never idle, so the job loses what that stage does.
  EXPECT_NEAR((result.mean_step - result.clean_step).count() / passes, 0.5, 1e-3);
}

TEST(Parallel, ABadLinkCostsWhatItDoesInItsOwnGroupAlone) {
  const Changes work{
      "sim={engine='fast', compute_time='1s', gradient_size='4GB', bucket_size='1GB', steps=2}"};
  const sim::SimResult alone =
      simulate(work, {"cluster.nodes=16", "links=[{from=3, bandwidth='10Gbps'}]"});
  const sim::SimResult job =
      simulate(work, {"cluster={nodes=64, gpus_per_node=8}", "parallel={tensor=8, pipeline=4}",
                      "links=[{from=[3, 20, 300], bandwidth='10Gbps'}]"});
  EXPECT_NEAR(job.clean_step.count(), alone.clean_step.count(), 1e-12);
  EXPECT_GT(alone.link_slowdown, 1);
  // The three groups wait side by side.
  EXPECT_NEAR(job.link_slowdown, alone.link_slowdown, 1e-9);
  ASSERT_EQ(job.link_costs.size(), 3);
  for (const sim::LinkCost& cost : job.link_costs)
    EXPECT_NEAR(cost.slowdown, alone.link_slowdown, 1e-9);
}

TEST(Parallel, AnOutageHoldsAPipelineUpOnce) {
  const sim::SimResult result =
      run_parallel_job({"parallel={tensor=4, pipeline=4}", "network.timeout=3s",
                        "links=[{from=5, start='20ms', down='8s'}]"});
  EXPECT_NEAR(3 * (result.mean_step - result.clean_step).count(), 9, 0.01);
  EXPECT_EQ(result.timeouts, 3);
}

TEST(Parallel, TheEnginesAgreeInEveryLayout) {
  const char* links =
      "links=[{from=[0, 6], post_fec_ber=3e-7}, {from=9, bandwidth='5Gbps'}, "
      "{from=2, stall='150us', every='1ms'}]";
  int seed = 0;
  for (const Changes& layout : std::vector<Changes>{
           {"parallel={tensor=2, pipeline=2, virtual_stages=2, sharding='optimizer'}",
            "network.nics_per_node=2"},
           {"parallel={tensor=8, sequence=true}", "network.nvlink_bandwidth=100GB/s"},
           {"parallel={sharding='full', shards=8}", "sim.collective=nccl"},
           {"parallel={tensor=2, context=2}", "sim.collective=nccl", "sim.algorithm=tree",
            "sim.mapping=cyclic"}}) {
    Changes changes{"model={layers=4, width=128, heads=8, context=128, vocabulary=2}",
                    "train.global_batch=16",
                    "sim.steps=1",
                    "network.timeout=200us",
                    fmt::format("seed={}", ++seed),
                    links};
    changes.insert(changes.end(), layout.begin(), layout.end());
    const sim::SimResult fast = run_parallel_job(changes);
    changes.emplace_back("sim.engine=simgrid");
    const sim::SimResult simgrid = run_parallel_job(changes);
    EXPECT_GT(fast.link_slowdown, 0.002) << layout[0];
    EXPECT_GT(fast.lost_frames, 0) << layout[0];
    EXPECT_NEAR(simgrid.clean_step / fast.clean_step, 1, 1e-7) << layout[0];
    EXPECT_NEAR(simgrid.mean_step / fast.mean_step, 1, 1e-7) << layout[0];
  }
}

sim::SimResult run_with_effort(const Changes& changes, Duration effort) {
  sim::SimConfig config = parallel_job(changes);
  config.effort = effort;
  return sim::Simulation(config, false).run();
}

TEST(Parallel, DrawingSomeCollectivesGivesWhatDrawingAllDoes) {
  const auto repeats = testing::Contains(testing::HasSubstr("the others repeat them"));
  for (const double ber : {1e-5, 5e-5, 1e-2}) {
    const Changes job{
        "parallel={tensor=4, sharding='full'}", "train.global_batch=4096", "sim.steps=1",
        "model.width=64",
        fmt::format("links=[{{from=[0, 4, 5], post_fec_ber={}}}, {{from=8, down='1s'}}, "
                    "{{from=12, bandwidth='10Gbps'}}]",
                    ber)};
    const sim::SimResult all = run_with_effort(job, Duration(1e3)),
                         some = run_with_effort(job, Duration(1e-6));
    EXPECT_THAT(all.notes, testing::Not(repeats));
    EXPECT_THAT(some.notes, repeats);
    EXPECT_NEAR(some.mean_step / all.mean_step, 1, 0.03) << ber;
    EXPECT_NEAR(some.lost_frames / all.lost_frames, 1, 0.03) << ber;
    EXPECT_NEAR(some.timeouts / all.timeouts, 1, 0.03) << ber;
    ASSERT_EQ(some.link_costs.size(), 5);
    for (std::size_t i = 0; i < 5; ++i)
      EXPECT_NEAR(some.link_costs[i].slowdown, all.link_costs[i].slowdown,
                  0.06 * all.link_costs[i].slowdown)
          << ber;
  }
}

TEST(Parallel, TheEnginesAgreeOnCollectivesThatRepeat) {
  Changes job{"parallel={tensor=4, sharding='full'}", "train.global_batch=1024", "sim.steps=1",
              "model.width=64", "links=[{from=[0, 4, 8, 12], post_fec_ber=1e-4}]"};
  const sim::SimResult fast = run_with_effort(job, Duration(1e-6));
  EXPECT_THAT(fast.notes, testing::Contains(testing::HasSubstr("the others repeat them")));
  job.emplace_back("sim.engine=simgrid");
  EXPECT_NEAR(run_with_effort(job, Duration(1e-6)).mean_step / fast.mean_step, 1, 1e-9);
}

TEST(Parallel, AMeasuredTimeWins) {
  const char* layout = "parallel={tensor=2, pipeline=2, sharding='optimizer'}";
  for (const char* measured : {"sim.step_time=70ms", "plan.step_time=70ms"})
    EXPECT_NEAR(run_parallel_job({layout, measured}).clean_step.count(), 0.07, 1e-12);
  const sim::SimConfig config = parallel_job({layout, "sim.compute_time=70ms"});
  EXPECT_NEAR(config.clean.time.count() - exposed(config, sim::Transfer::Axis::data), 0.07, 1e-12);
  EXPECT_NEAR(simulate({"sim={step_time='2s', bucket_size='100MB'}"}).clean_step.count(), 2, 1e-9);
}

TEST(Parallel, TheGuardsChecksReadEachMicroBatchAndKeepToTheirBudget) {
  const auto check = [](const Changes& changes, std::size_t index) {
    Changes all{"parallel.tensor=4", "sim.scan_rate=1TB/s", "sim.step_time=100ms",
                "gpu.kernel_time=0s", "checks={nonfinite={}, matmul={}, attention={}}"};
    all.insert(all.end(), changes.begin(), changes.end());
    return parallel_job(all).checks.at(index);
  };
  // A GPU has a quarter of the weights, 8 micro-batches and 8 layers. Values have 2 bytes.
  const double gradients = 8 * 2 * (8 * 12 * 0x1p20 + 2048) / 4 / 1e12;
  const double products =
      8 * 8 * 3 * 2 * (1024 * (1792 + 1280 + 2048 + 2048.0) + 3 * 0x1p20) / 1e12;
  const double attention = 8 * 8 * 8 * 2 * 1024 * 256.0 / 1e12;
  EXPECT_NEAR(check({"checks.matmul.sample=1"}, 1).compute.count() / (gradients + products), 1,
              0.02);
  // Without a limit, each of the 7 sums of gradients takes 6 passes over one.
  EXPECT_NEAR(check({"guard.budget=1"}, 1).compute.count() -
                  check({"checks.matmul.sample=1"}, 1).compute.count(),
              7 * 6 * gradients / 8, 1e-12);
  EXPECT_NEAR(check({"guard.budget=1"}, 2).compute.count(), attention, 1e-12);
  // The gradient's summary, and the summary of the reduced one with its 4-byte
  // values, come out of the budget first. They leave at least a quarter of it.
  const double unsampled = gradients + (8 * 12 * 0x1p20 + 2048) / 1e12;
  for (const auto& [budget, left] :
       {std::pair{"guard.budget=0.02", 0.002 - unsampled}, {"guard.budget=0.004", 0.0001}}) {
    EXPECT_NEAR((check({budget}, 1).compute + check({budget}, 2).compute).count(), left, 1e-12);
    EXPECT_NEAR(check({budget}, 1).sample, left / (gradients + products + attention), 0.01);
  }
  EXPECT_EQ(check({"checks.matmul.sample=1"}, 1).sample, 1);
  EXPECT_EQ(check({"guard.budget=0"}, 2).sample, 1.0 / 64);
  EXPECT_THAT(check({"checks={replay={}}"}, 0).obstacle, testing::HasSubstr("tensor parallelism"));
}

TEST(Parallel, RefusesAJobThatCannotBe) {
  for (const auto& [change, cause] :
       {std::pair{"parallel.tensor=3", "3 does not divide the 16 ranks"},
        {"parallel={tensor=4, pipeline=8}", "does not divide the 4 groups"},
        {"parallel={tensor=4, data=2}", "must be 4"},
        {"parallel.pipeline=16", "for 8 layers"},
        {"parallel.virtual_stages=2", "needs a pipeline"},
        {"parallel={sharding='full', shards=3}", "must divide the 16 ranks"},
        {"parallel.tensro=2", "did you mean 'tensor'"},
        {"model.kv_head=8", "did you mean 'kv_heads'"},
        {"model={layers=8}", "model.width: must be given"},
        {"train.global_batch=24", "a multiple of 16"},
        {"cluster.gpu=v100", "a100"},
        {"sim.collective=ring", "must be \"rails\" or \"nccl\""},
        {"sim.step_time=1us", "traffic alone takes"}}) {
    EXPECT_THAT(refusal_of([text = change] { parallel_job({text}); }), testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace ringfault::test
