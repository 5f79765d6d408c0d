#include <numeric>
#include <set>

#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

// Token i is i, so a batch shows where it was cut from.
template <class Token>
std::string counting_tokens(int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return bytes_of(tokens);
}

std::string llmc_header(std::int32_t magic, std::int32_t version, std::int32_t count) {
  std::vector<std::int32_t> header{magic, version, count};
  header.resize(256);
  return bytes_of(header);
}

RunConfig config_with_data(const std::string& path, const std::string& more = "seed=1") {
  return tiny_config({"data.path=" + path, "model.vocabulary=1000", more});
}

TEST(Data, ReadsEveryFormatAndHoldsOutTheEnd) {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> files{
      {"text.txt", counting_tokens<std::uint8_t>(200)},
      {"train.bin", counting_tokens<std::uint16_t>(200)},
      {"gpt2.dat", llmc_header(20240520, 1, 200) + counting_tokens<std::uint16_t>(200)},
      {"llama.bin", llmc_header(20240801, 7, 200) + counting_tokens<std::uint32_t>(200)}};
  for (const auto& [name, bytes] : files) {
    const RunConfig config = config_with_data(scratch.write(name, bytes));
    std::vector<std::uint32_t> batch(28);
    std::set<std::uint32_t> trained;
    std::set<std::uint32_t> held_out;
    for (Step step = 1; step <= 1000; ++step) {
      config.training.dataset.training_batch(step, 0, batch);
      trained.insert(batch.begin(), batch.end());
      for (int i = 0; i < 14; ++i) ASSERT_EQ(batch[14 + i], batch[i / 7 * 7] + i % 7 + 1) << name;
    }
    for (int i = 0; i < config.training.dataset.held_out_batches(); ++i) {
      config.training.dataset.held_out_batch(i, batch);
      held_out.insert(batch.begin(), batch.end());
    }
    EXPECT_EQ(trained.size(), 180) << name;
    EXPECT_EQ(*trained.rbegin(), 179) << name;
    EXPECT_EQ(*held_out.begin(), 180) << name;
    EXPECT_EQ(*held_out.rbegin(), 199) << name;
  }
}

TEST(Data, EachRankStepAndSeedHasItsOwnBatch) {
  std::set<std::vector<std::uint32_t>> batches;
  for (const char* seed : {"seed=1", "seed=2"}) {
    const RunConfig config = tiny_config({seed});
    for (int i = 0; i < 12; ++i) {
      std::vector<std::uint32_t> batch(28);
      config.training.dataset.training_batch(1 + i / 4, i % 4, batch);
      batches.insert(batch);
    }
  }
  EXPECT_EQ(batches.size(), 24);
}

TEST(Data, TextNamedBinIsBytesWithANote) {
  const Scratch scratch;
  const RunConfig config = config_with_data(scratch.write("text.bin", std::string(100, 'a')));
  EXPECT_EQ(config.training.dataset.corpus().format(), "bytes");
  EXPECT_THAT(config.training.notes, testing::ElementsAre(HasSubstr("is read as bytes")));
}

TEST(Data, RefusesWhatItCannotUse) {
  const Scratch scratch;
  const auto refusal = [&](const std::string& name, const std::string& bytes) {
    return refusal_of([&] { config_with_data(scratch.write(name, bytes)); });
  };
  const std::string tokens = counting_tokens<std::uint16_t>(200);
  EXPECT_THAT(refusal("a.txt", "too short"), HasSubstr("has 9 tokens; a context of 7 needs 16"));
  EXPECT_THAT(refusal("a.bin", tokens + "x"), HasSubstr("odd number of bytes"));
  EXPECT_THAT(refusal("a.bin", llmc_header(20240520, 1, 300) + tokens), HasSubstr("promises 300"));
  EXPECT_THAT(refusal("a.bin", llmc_header(20240520, 2, 200) + tokens), HasSubstr("version 2"));
  EXPECT_THAT(refusal("a.bin", llmc_header(20240520, 1, 0).substr(0, 40)), HasSubstr("cut short"));
  EXPECT_THAT(refusal("a.bin", counting_tokens<std::uint16_t>(1500)),
              HasSubstr("token 1000 is 1000, but the model's vocabulary is 1000"));
}

}  // namespace
}  // namespace ringfault::test
