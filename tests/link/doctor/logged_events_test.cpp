#include <nlohmann/json.hpp>

#include "link/doctor/clinic.hpp"
#include "ringfault/link/doctor/acceptance.hpp"
#include "ringfault/link/doctor/diagnosis_json.hpp"

namespace ringfault::test {
namespace {

// An hour of steps of 2 s from 1970 on, beside a clean port.
class LoggedEvents : public Clinic {
 protected:
  using Kind = readers::Event::Kind;

  LoggedEvents() {
    port().bits_per_second = 400e9;
    port()[Counter::crc_errors] = rising(steady(0));
    port()[Counter::corrected_bits] = rising(steady(10));
  }
  bool passes() const {
    return doctor::Acceptance(diagnosis_, evidence_, settings_).result ==
           doctor::Acceptance::Result::pass;
  }
};

TEST_F(LoggedEvents, AreCountedAndLaidBesideTheSteps) {
  add_run([](double time) { return time < 2000 ? 2 : 4; });
  evidence_.events = {{.kind = Kind::nccl, .code = 12, .time = 3690, .host = "a", .peer = "b"},
                      {.code = 13},
                      {.code = 79, .time = 2050, .host = "b", .gpu = "0000:3b:00"},
                      {.code = 79, .time = 2001, .host = "b", .gpu = "0000:3b:00"},
                      {.code = 48, .time = -500}};
  diagnose();
  std::vector<std::string> lines;
  lines.reserve(diagnosis_.events.size());
  for (const doctor::EventGroup& group : diagnosis_.events) lines.push_back(group.text);
  EXPECT_THAT(
      lines,
      testing::ElementsAre(
          "Xid 48, once: 1969-12-31 23:51:40 UTC",
          "Xid 79 of GPU 0000:3b:00 on b, 2 times: 1970-01-01 00:33:21 to 1970-01-01 "
          "00:34:10 UTC, the first in step 1,001, about when the steps slowed for good",
          "NCCL completion status 12 on a from peer b, once: 1970-01-01 01:01:30 UTC, 90.0 s "
          "after step 1,400, the run's last",
          "Xid 13, once: without a date"));
  const auto json = doctor::to_json(diagnosis_, evidence_)["events"];
  EXPECT_EQ(json[1]["kind"], "xid");
  EXPECT_EQ(json[1]["count"], 2);
  EXPECT_EQ(json[1]["step"], 1001);
  EXPECT_EQ(json[2]["code"], 12);
  EXPECT_EQ(json[2]["after_step"], 1400);
}

TEST_F(LoggedEvents, BlameNoPortButKeepTheClusterFromPassing) {
  diagnose();
  ASSERT_EQ(diagnosis_.cause, doctor::Cause::none);
  ASSERT_TRUE(passes());
  evidence_.events = {{.kind = Kind::nccl, .code = 12, .time = 100, .peer = "p0", .device = "p0"}};
  EXPECT_EQ(diagnose(), Verdict::clean);
  EXPECT_TRUE(diagnosis_.suspects.empty());
  EXPECT_EQ(diagnosis_.cause, doctor::Cause::unknown);
  EXPECT_THAT(diagnosis_.answer, testing::HasSubstr("The logs have 1 NCCL completion error."));
  EXPECT_FALSE(passes());
}

}  // namespace
}  // namespace ringfault::test
