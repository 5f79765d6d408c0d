#include <nlohmann/json.hpp>

#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

const link::PortCounters& port(const RunResult& result, Rank rank) {
  return std::ranges::find(result.ports, rank, &Port::rank)->counters;
}

RunResult run_with_link(const std::string& keys, const std::string& change = "train.steps=10") {
  return run_tiny(
      {faults({"site='link', rank=1, step=3, " + keys}), change, "recovery.enabled=false"});
}

TEST(LinkFault, FecCorrectsAFewBitsAndTheFrameIsSentAgainForMany) {
  const RunResult few = run_with_link("bit=30, tensor='wte.weight', index=5");
  EXPECT_EQ(few.injections.size(), 1);
  EXPECT_EQ(port(few, 2).corrected_bits, 1);
  EXPECT_EQ(port(few, 2).histogram[1], 1);
  EXPECT_EQ(port(few, 1).stall_seconds, 0);
  EXPECT_EQ(port(few, 1).codewords(), 0) << "the other direction is clean";

  const RunResult many = run_with_link("bit=30, tensor='wte.weight', index=5, count=120");
  EXPECT_GT(port(many, 2).uncorrectable_codewords, 0);
  EXPECT_EQ(port(many, 2).crc_errors, 1);
  EXPECT_GT(port(many, 1).stall_seconds, 0);

  const RunResult late = run_with_link("bit=30, after_fec=true");
  EXPECT_EQ(port(late, 2).crc_errors, 1);
  EXPECT_EQ(port(late, 2).corrected_bits, 0);
  for (const RunResult* result : {&few, &many, &late}) {
    EXPECT_TRUE(result->fault_free.has_value());
    EXPECT_EQ(result->damage, Damage::none);
  }
}

// Both CRCs have one polynomial, so that pattern of 33 bits passes them.
TEST(LinkFault, AnErrorThatIsAMultipleOfTheCrcsPolynomialReachesTheSum) {
  const std::string place = "site='link', rank=1, step=3, after_fec=true, tensor='wte.weight', ";
  const RunResult result =
      run_tiny({faults({place + "index=5, bits=[0,6,9,10,16,20,21,22,24,25,27,28,30,31]",
                        place + "index=6, bit=0"}),
                "checks={}"});
  EXPECT_EQ(port(result, 2).undetected_frames, 1);
  EXPECT_EQ(port(result, 2).crc_errors, 0);
  EXPECT_NE(result.damage, Damage::none);
}

TEST(LinkFault, ABerGivesItsShareOfWrongBitsAndLeavesTheWeightsAlone) {
  const RunResult result = run_with_link("pre_fec_ber=2e-4", "train.steps=30");
  const link::PortCounters& receiver = port(result, 2);
  const double expected = 2e-4 * receiver.codewords() * 5440;
  EXPECT_GT(expected, 1000);
  EXPECT_NEAR(receiver.corrected_bits, expected, 4 * std::sqrt(expected) + 0.07 * expected)
      << "steps 1 and 2 are clean";
  EXPECT_EQ(receiver.corrected_bits, result.tallies[0].changed);
  EXPECT_EQ(result.tallies[0].firings, 28);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(LinkFault, CanComeAndGoAndGetWorse) {
  const RunResult steady = run_with_link("pre_fec_ber=5e-5", "train.steps=22");
  const RunResult worsening = run_with_link("pre_fec_ber=5e-5, doubles_every=10", "train.steps=22");
  // The mean of 2^(k/10) for k from 0 to 19.
  EXPECT_NEAR(port(worsening, 2).corrected_bits / port(steady, 2).corrected_bits, 2.09, 0.4);
  const RunResult flapping =
      run_with_link("pre_fec_ber=5e-5, lifetime='intermittent', probability=0.5", "train.steps=22");
  EXPECT_THAT(flapping.tallies[0].firings, testing::AllOf(testing::Gt(3), testing::Lt(17)));
}

TEST(LinkFault, ALinkThatLosesEverythingEndsTheRun) {
  const RunResult result = run_with_link("pre_fec_ber=0.01");
  EXPECT_EQ(result.damage, Damage::fatal);
  EXPECT_EQ(result.stop.value_or(Stop()).cause, Stop::Cause::link_failed);
  EXPECT_EQ(port(result, 1).timeouts, 8);
}

TEST(LinkFault, TheFingerprintSeesASwitchsFlipInTheGatherPhaseAndNotInTheReducePhase) {
  for (int seed = 1; seed <= 8; ++seed) {
    const auto flip = [&](const std::string& phase) {
      return run_tiny(
          {faults({"site='link', layer='switch', rank=2, step=3, kind='set', value=0.5, phase='" +
                   phase + "'"}),
           "train.steps=10", "train.bucket_size=3KB", "recovery.enabled=false",
           "seed=" + std::to_string(seed)});
    };
    const RunResult reduce = flip("reduce");
    EXPECT_EQ(reduce.tallies[0].changed, 1);
    EXPECT_THAT(reduce.alarms, testing::IsEmpty());
    EXPECT_TRUE(reduce.final_state.replicas_agree);
    EXPECT_NE(reduce.damage, Damage::none);
    const RunResult gather = flip("gather");
    EXPECT_EQ(gather.tallies[0].changed, 1);
    EXPECT_FALSE(gather.final_state.replicas_agree);
    EXPECT_EQ(std::ranges::count(gather.alarms, "fingerprint", &Alarm::check), 1);
  }
}

TEST(LinkFault, StrikesOnlyTheElementsThatTheLinkCarries) {
  const RunConfig config = tiny_config({});
  const std::int64_t quarter = config.training.layout.parameter_count / 4;
  ASSERT_GT(config.training.layout.parameters[0].count, quarter);
  const std::string all =
      "site='link', layer='switch', rank=3, tensor='wte.weight', kind='nan', index=0";
  // Rank 3 does not pass chunk 0 on while reducing.
  const RunResult result =
      run_tiny({faults({all + ", count='all'"}), "train.steps=1", "checks={}"});
  EXPECT_EQ(result.injections.front().element.index, quarter);
  EXPECT_EQ(result.tallies[0].elements, config.training.layout.parameters[0].count - quarter);
  EXPECT_THAT(refusal_of([&] { tiny_config({faults({all})}); }), HasSubstr("does not carry"));
}

TEST(LinkFault, IsTheSameAcrossProcesses) {
  const Scratch scratch;
  const std::vector<std::string> words{
      "--json", "--set=links=[{from=0, post_fec_ber=1e-6, probability=0.5}]",
      "--set=" + faults({"site='link', rank=2, step=2, pre_fec_ber=1e-4, burst_length=300, "
                         "lifetime='intermittent', probability=0.5",
                         "site='link', layer='switch', rank=0, step=9, count=3",
                         "rank=3, step=12, kind='nan'"})};
  const nlohmann::json result = portable_part(run_tiny_program(words, plain_launcher(scratch, 5)));
  EXPECT_EQ(result, portable_part(run_tiny_program(words)));
  EXPECT_EQ(result.at("ports").size(), 5) << "the spare has a port of its own";
}

TEST(LinkFault, RefusesKeysThatDoNotFit) {
  for (const auto& [change, cause] :
       {std::pair{"faults=[{site='link', pre_fec_ber=0.7}]", "from 0 to 0.5"},
        {"faults=[{site='link', pre_fec_ber=1e-5, bit=3}]", "cannot go with an error rate"},
        {"faults=[{site='link', layer='switch', post_fec_ber=1e-5}]", "needs layer"},
        {"faults=[{phase='gather'}]", "needs site = \"link\""},
        {"links=[{from=4, pre_fec_ber=1e-5}]", "no link from rank 4"},
        {"links=[{from=1, to=3, pre_fec_ber=1e-5}]", "it sends to rank 2"},
        {"links=[{from=1, stall='1s', every='9s'}]", "is only for `ringfault sim`"}}) {
    EXPECT_THAT(refusal_of([text = change] { tiny_config({text}); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace ringfault::test
