#include "files.hpp"
#include "ringfault/core/error.hpp"

namespace ringfault::readers {
namespace {

ReadOptions with_names(const std::string& toml) {
  const test::Scratch scratch;
  return {.names = OwnNames::load(scratch.write("names.toml", toml))};
}

TEST(OwnNames, CountInToolsTablesAndMetrics) {
  const ReadOptions options = with_names(
      "[[counters]]\nname = 'rx_mangled'\nmeans = 'crc_errors'\n"
      "[[counters]]\nname = 'rx_naps'\nmeans = 'nothing'\n");
  for (const char* text :
       {"NIC statistics:\n  rx_mangled: 7\n  rx_naps: 3\n", "port,rx_mangled,rx_naps\neth0,7,3\n",
        "port,counter,value\neth0,rx_mangled,7\neth0,rx_naps,3\n",
        "rx_mangled{device=\"eth0\"} 7\n"}) {
    const Port port = read_text(text, options).ports.at(0);
    EXPECT_EQ(port[Counter::crc_errors].total, 7) << text;
    EXPECT_TRUE(port.warnings.empty()) << text;
  }
}

TEST(OwnNames, APatternReadsSteps) {
  const auto steps =
      read_text("update 1,200 on 8 GPUs took 250 ms\n  xent=2.5\nupdate 1,201 took 500 ms\n",
                with_names("[[steps]]\nline = 'update {step}{...}took {milliseconds} ms'\nbelow = "
                           "'xent={loss}'\n"))
          .runs.at(0)
          .steps;
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(std::tuple(steps[0].step, steps[0].seconds, steps[0].loss),
            std::tuple(1200, 0.25, 2.5));
  EXPECT_EQ(std::pair(steps[1].seconds, steps[1].loss.has_value()),
            std::pair(std::optional(0.5), false));
}

TEST(OwnNames, LinesThatMissThePatternAreCounted) {
  const ReadOptions options =
      with_names("[[steps]]\nline = 'update {step} took {milliseconds} ms'\n");
  const std::string whole = "update 1 took 250 ms\nupdate of the index is done\n";
  const std::string missing = "update 2 took 1.5 s\nupdate 3 (resumed) took 250 ms\n";
  EXPECT_THAT(read_text(whole, options).notes, ElementsAre());
  EXPECT_THAT(read_text(whole + missing, options).notes,
              ElementsAre(HasSubstr("in 2 lines from line 3 on")));
  EXPECT_THAT(read_files({{"in.txt", missing}}, options).unread.at(0).cause,
              HasSubstr("in 2 lines from line 1 on"));
  EXPECT_THAT(read_text("update 1\nxent=2\nupdate 2\nxent: 2\n",
                        with_names("[[steps]]\nline = 'update {step}'\nbelow = 'xent={loss}'\n"))
                  .notes,
              ElementsAre(HasSubstr("in 1 line from line 3 on")));
}

TEST(OwnNames, MistakesAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[[counters]]\nname = 'a_b'\nmeans = 'crcs'\n", "names.toml:3"},
      {"[[steps]]\nline = 'step {step} {secs}'\n", "'{secs}' is no placeholder"},
      {"[[steps]]\nline = 'took {seconds}'\n", "with {step}"},
      {"[[step]]\nline = 'step {step}'\n", "steps"}};
  for (const auto& [toml, cause] : cases) {
    const std::string text = toml;
    EXPECT_THAT([&] { with_names(text); }, ::testing::ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace ringfault::readers
