#pragma once

#include <optional>
#include <string>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// The [report] table: the failure that a scenario reproduces. It changes nothing in the run.
struct FailureReport {
  static std::optional<FailureReport> read(const Table& root) {
    if (!root.has("report")) return std::nullopt;
    const Table table = root.table("report");
    return FailureReport{table.text("url", ""), table.text("title", "untitled"),
                         table.text("mechanism", ""), table.text("symptom", ""),
                         table.choice("ran_on", "model", {"model", "real"}) == 1};
  }

  std::string url, title, mechanism, symptom;
  // Whether the component that failed is the reported one itself, and not a model of it.
  bool real = false;
};

}  // namespace ringfault
