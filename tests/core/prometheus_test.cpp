#include "ringfault/core/prometheus.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "ringfault/core/error.hpp"

namespace ringfault::prometheus {
namespace {

TEST(Prometheus, ReadsEveryFormOfASample) {
  const auto samples = parse(R"(# HELP a b{c="d"} 1

up 1
  job:rate { path = "C:\\a \"b\"\n}", empty="", } -1.5e3 1700000000000
bucket{le="+Inf"}	+Inf # {trace="x"} 1
ratio{} NaN)",
                             "m");
  ASSERT_EQ(samples.size(), 4);
  EXPECT_EQ(samples[0].timestamp, std::nullopt);
  EXPECT_EQ(samples[1].name, "job:rate");
  EXPECT_EQ(samples[1].labels, (Labels{{"path", "C:\\a \"b\"\n}"}, {"empty", ""}}));
  EXPECT_EQ(samples[1].value, -1500);
  EXPECT_EQ(samples[1].timestamp, 1.7e12);
  EXPECT_EQ(samples[2].value, INFINITY);
  EXPECT_TRUE(std::isnan(samples[3].value));
}

TEST(Prometheus, NamesTheLineThatIsNoSample) {
  for (const std::string line : {"a", "a{b=\"c", "a{b=c} 1", "a{b=\"c\" d=\"e\"} 1", "a 1,5",
                                 "a 1 2 3", "<html>", "a{b=\"c\",b=\"d\"} 1", "a{"}) {
    EXPECT_THAT([&] { parse("up 1\n" + line, "m"); },
                testing::ThrowsMessage<InputError>(testing::StartsWith("m:2: ")))
        << line;
  }
}

TEST(Prometheus, ALabelStaysText) {
  const Labels labels{{"node", "a\"} 1\nforged{b=\"\\"}};
  const auto samples = parse(line_of("alarms", labels, 1700000000.25), "m");
  ASSERT_EQ(samples.size(), 1);
  EXPECT_EQ(samples[0].labels, labels);
  EXPECT_EQ(samples[0].value, 1700000000.25);
  EXPECT_EQ(line_of("a", {{"b", "\xff"}}, -INFINITY), "a{b=\"\xef\xbf\xbd\"} -Inf\n");
}

}  // namespace
}  // namespace ringfault::prometheus
