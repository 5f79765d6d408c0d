// What a fault file does to the messages of one rank.
#include <fmt/core.h>

#include <cmath>

#include "ringfault/inject/nccl/rank_faults.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

class NcclFaults : public testing::Test {
 protected:
  using Words = std::vector<std::uint32_t>;

  void load(const std::string& text, Rank rank = 0) {
    file_ = Document::parse(text, "faults.toml");
    faults_.emplace(file_, rank, 4);
    fired_.clear();
  }

  nccl::Delay send(Words& words, double seconds = 0) {
    return faults_.value().inject(std::as_writable_bytes(std::span(words)), Duration(100 + seconds),
                                  [&](const auto&, const nccl::Message& message, const auto&) {
                                    fired_.push_back(message.number);
                                  });
  }
  nccl::Delay send_at(double seconds) {
    Words words(4);
    return send(words, seconds);
  }

  static std::string in_switch(const std::string& keys) {
    return "faults = [{site = 'link', layer = 'switch', " + keys + "}]";
  }

  Document file_ = Document::parse("");
  std::optional<nccl::RankFaults> faults_;
  std::vector<std::int64_t> fired_;
};

TEST_F(NcclFaults, AFlipStrikesTheFirstMessageFromItsNumberOnThatIsLongEnough) {
  load(in_switch("message = 2, index = 3, bit = 22"));
  Words empty, first(8), too_short(3), struck(8), later(8);
  for (Words* words : {&first, &empty, &too_short, &struck, &later})
    EXPECT_FALSE(send(*words).holds());
  EXPECT_EQ(struck, (Words{0, 0, 0, 1U << 22U, 0, 0, 0, 0}));
  EXPECT_THAT(fired_, testing::ElementsAre(3)) << "an empty send is no message";
  for (const Words& words : {first, too_short, later}) EXPECT_THAT(words, testing::Each(0));
}

TEST_F(NcclFaults, StrikesOnlyItsRanksAndOnlyAfterItsTime) {
  const std::string text = in_switch("ranks = [1, 3], start = '30s', lifetime = 'permanent'");
  for (const Rank rank : {0, 3}) {
    load(text, rank);
    for (const double seconds : {0.0, 29.9, 30.0, 31.0}) send_at(seconds);
    EXPECT_EQ(fired_, (rank == 3 ? std::vector<std::int64_t>{3, 4} : std::vector<std::int64_t>{}));
    EXPECT_TRUE(faults_.value().reads_messages()) << "all ranks give up GPUDirect alike";
  }
}

TEST_F(NcclFaults, ZeroesBf16ElementsAtAStride) {
  load(in_switch("kind = 'zero', precision = 'bf16', index = 1, stride = 4, count = 'all'"));
  Words words(5, 0x3F803F80);
  send(words);
  EXPECT_EQ(words, (Words{0x3F80, 0x3F803F80, 0x3F80, 0x3F803F80, 0x3F80}));
}

// The layouts are those of ncclLLFifoLine and NCCL_LL128_DATAELEMS in NCCL's device.h.
TEST_F(NcclFaults, LeavesTheFlagsOfLlAndLl128Alone) {
  load(in_switch("kind = 'zero', count = 'all', lifetime = 'permanent'"));
  Words ll{11, 7, 12, 7, 13, 7, 14, 7};
  send(ll);
  EXPECT_EQ(ll, (Words{0, 7, 0, 7, 0, 7, 0, 7}));

  Words ll128(64), expected(64);
  for (std::uint32_t i = 0; i < 64; ++i) ll128[i] = 100 + i;
  for (Words* words : {&ll128, &expected}) {
    (*words)[30] = (*words)[62] = 9;
    (*words)[31] = (*words)[63] = 0;
  }
  send(ll128);
  EXPECT_EQ(ll128, expected);

  Words ones(8, 0x3F800000);
  send(ones);
  EXPECT_THAT(ones, testing::Each(0)) << "equal floats are no flags";
}

TEST_F(NcclFaults, DrawsFollowTheSeedAndTheProbability) {
  const auto draws = [&](int seed) {
    load(fmt::format("seed = {}\n", seed) +
         in_switch("lifetime = 'intermittent', probability = 0.2"));
    Words words(1000);
    for (int i = 0; i < 2000; ++i) send(words);
    EXPECT_NEAR(fired_.size(), 400, 4 * std::sqrt(2000 * 0.2 * 0.8));
    return std::pair(fired_, words);
  };
  EXPECT_EQ(draws(1), draws(1));
  EXPECT_NE(draws(1), draws(2));
}

TEST_F(NcclFaults, OnTheWireAWrongBitIsCorrectedOrItsFrameIsSentAgain) {
  Words words(4096);
  load("faults = [{site = 'link', index = 5, bit = 3}]");
  EXPECT_FALSE(send(words).holds());
  EXPECT_EQ(fired_.size(), 1);

  const double frame = 4096 / 50e9;
  load("faults = [{site = 'link', index = 5, bit = 3, after_fec = true}]");
  EXPECT_NEAR(send(words).resending.count(), 20e-6 + frame, 1e-12);
  load("faults = [{site = 'link', index = 4095, bit = 3, after_fec = true}]");
  const nccl::Delay last_frame = send(words);
  EXPECT_NEAR(last_frame.resending.count(), 4.294967296 + frame, 1e-9);
  EXPECT_NEAR(last_frame.resending_if_followed.count(), 20e-6 + frame, 1e-12);
  EXPECT_THAT(words, testing::Each(0));
}

TEST_F(NcclFaults, ABerCostsWhatItsLostFramesCost) {
  constexpr int kMessages = 20'000, kFrames = 128;
  const double frame_loss = 1 - std::pow(1 - 1e-8, 8 * (4096 + 82));
  for (const char* entry :
       {"links = [{post_fec_ber = 1e-8}]", "faults = [{site = 'link', post_fec_ber = 1e-8}]"}) {
    load(entry);
    EXPECT_FALSE(faults_.value().reads_messages()) << "so GPUDirect stays on";
    Words words(kFrames * 1024);
    int timeouts = 0;
    double naks = 0;
    for (int i = 0; i < kMessages; ++i) {
      const nccl::Delay delay = send(words);
      timeouts += delay.resending > Duration(4) ? 1 : 0;
      if (delay.resending_if_followed < Duration(4))
        naks += delay.resending_if_followed / Duration(20e-6);
    }
    const double losses = kMessages * kFrames * frame_loss;
    EXPECT_NEAR(naks, losses, 4 * std::sqrt(losses));
    EXPECT_NEAR(timeouts, kMessages * frame_loss, 4 * std::sqrt(kMessages * frame_loss));
  }
  load("links = [{pre_fec_ber = 1e-5}]");
  Words words(kFrames * 1024);
  for (int i = 0; i < kMessages; ++i) send(words);
  EXPECT_EQ(fired_.size(), 0) << "FEC loses 2e-34 of its codewords at this rate";
}

TEST_F(NcclFaults, AStallHoldsMessagesUntilItEnds) {
  load("links = [{message = 2, stall = '2s', every = '10s'}]");
  EXPECT_FALSE(send_at(0).holds());
  EXPECT_EQ(send_at(5).blocked.count(), 2);
  EXPECT_EQ(send_at(6.5).blocked.count(), 0.5);
  EXPECT_FALSE(send_at(7).holds());
  EXPECT_EQ(send_at(15.25).blocked.count(), 1.75);
}

TEST_F(NcclFaults, AnOutageCostsWholeTimeoutsAndEndsTheConnectionAfterTheRetries) {
  load("network = {timeout = '4s', retries = 2}\nlinks = [{start = '1s', down = '9s'}]");
  EXPECT_FALSE(send_at(0).holds());
  const nccl::Delay early = send_at(1), late = send_at(3);
  EXPECT_TRUE(early.fails);
  EXPECT_EQ(early.blocked.count(), 12);
  EXPECT_FALSE(late.fails);
  EXPECT_EQ(late.blocked.count(), 8);
  EXPECT_FALSE(send_at(10).holds());
}

TEST_F(NcclFaults, RefusesWhatItCannotDoAndNamesThePlace) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"faults = [{bit = 3}]", "faults[0].site: must be \"link\""},
      {in_switch("rank = 4"), "there is no rank 4"},
      {in_switch("rank = 2, bit = 32"), "there is no bit 32"},
      {in_switch("tensor = 'wte.weight'"), "NCCL does not say what a message holds"},
      {in_switch("message = 5, start = '1s'"), "give message or start, not both"},
      {in_switch("mesage = 5"), "mesage"},
      {in_switch("pre_fec_ber = 1e-4"), "faults[0].layer"},
      {"links = [{from = 1, to = 2, down = true}]", "NCCL does not say where a message goes"},
      {"links = [{down = false}]", "must be true, or how long"},
      {"links = [{pre_fec_ber = 1e-4, doubles_every = 5}]", "NCCL knows no steps"},
      {"link = [{down = true}]", "link"}};
  for (const auto& refused : cases) {
    EXPECT_THAT(
        refusal_of([&] { load(refused.first); }),
        testing::AllOf(testing::StartsWith("faults.toml:1"), testing::HasSubstr(refused.second)));
  }
}

}  // namespace
}  // namespace ringfault::test
