#pragma once

#include <fmt/format.h>

#include "ringfault/core/scenario/bounds.hpp"
#include "ringfault/link/doctor/diagnosis.hpp"

namespace ringfault {

// What [expect] or [control] asks. Suspects are given as the ranks of their ports.
class LinkExpect {
 public:
  LinkExpect(const Table& table, bool quiet) : prefix_(quiet ? "control" : "expect") {
    std::vector<std::string> names;
    for (int cause = 0; cause <= static_cast<int>(doctor::Cause::compute); ++cause)
      names.emplace_back(name_of(static_cast<doctor::Cause>(cause)));
    if (quiet || table.has("cause")) cause_ = names[table.choice("cause", "none", names)];
    if (quiet || table.has("suspects")) suspects_ = table.integers("suspects", {});
    if (table.has("slowdown")) slowdown_ = Bounds::read(table, "slowdown");
  }

  void check(const doctor::Diagnosis& diagnosis, double slowdown,
             std::vector<std::string>& unmet) const {
    const auto report = [&](const char* key, const std::string& expected, const std::string& got) {
      unmet.push_back(
          fmt::format("{}.{} is not met: expected {}, got {}", prefix_, key, expected, got));
    };
    const auto list = [](const auto& ranks) { return fmt::format("[{}]", fmt::join(ranks, ", ")); };
    std::vector<std::int64_t> ranks;
    ranks.reserve(diagnosis.suspects.size());
    for (const std::size_t suspect : diagnosis.suspects)
      ranks.push_back(diagnosis.ports[suspect].port->ranks.at(0));
    if (suspects_ && *suspects_ != ranks) report("suspects", list(*suspects_), list(ranks));
    if (cause_ && *cause_ != name_of(diagnosis.cause))
      report("cause", *cause_, name_of(diagnosis.cause));
    if (slowdown_ && !slowdown_->holds(slowdown))
      report("slowdown", slowdown_->text(), fmt::format("{:.3g}", slowdown));
  }

 private:
  const char* prefix_;
  std::optional<std::string> cause_;
  std::optional<std::vector<std::int64_t>> suspects_;
  std::optional<Bounds> slowdown_;
};

}  // namespace ringfault
