#include "ringfault/sim/check_settings.hpp"

#include <fmt/core.h>

namespace ringfault::sim {
namespace {

constexpr IntegerRange kWindows{5, 10'000};

double read_audit_tolerance(const Table& table, double tolerance, const char* third_opinion) {
  table.choice("third_opinion", third_opinion, {"none", "cpu"});
  return table.number("tolerance", tolerance, {0, 1});
}

CheckSettings read_spike_settings(std::string_view check, const Table& table) {
  const bool preset =
      check == "megatron" || table.choice("preset", "none", {"none", "megatron"}) == 1;
  const std::vector<std::string> usuals{"both", "history", "peers"};
  const std::string usual =
      preset ? "preset = \"megatron\""
             : fmt::format("against = \"{}\"", usuals[table.choice("against", "both", usuals)]);
  const double usual_threshold = check == "norm" ? 5 : 1.5;
  const std::int64_t window = table.integer("window", preset ? 100 : 50, kWindows);
  const bool reduced = check == "norm" && table.has("reduced") && table.boolean("reduced", false);
  return {.threshold = table.number("threshold", preset ? 10 : usual_threshold, {1}),
          .statistical = true,
          .clears = true,
          .scoring = fmt::format("{}, window = {}, tolerance = {}{}", usual, window,
                                 read_audit_tolerance(table, 1e-4, "cpu"),
                                 reduced ? ", reduced = true" : "")};
}

}  // namespace

CheckSettings CheckSettings::read(std::string_view check, const Table& table) {
  if (check == "norm" || check == "loss" || check == "megatron")
    return read_spike_settings(check, table);
  CheckSettings settings;
  if (check == "replay") {
    settings.threshold = read_audit_tolerance(table, 0, "none");
    settings.statistical = settings.threshold > 0;
    settings.scoring = settings.statistical ? "a tolerance" : "no tolerance";
  } else if (check == "seal") {
    settings.weights = table.boolean("weights", true);
    settings.optimizer = table.boolean("optimizer", true);
    settings.gradients = table.boolean("gradients", true);
    settings.scoring = fmt::format("weights = {}, optimizer = {}, gradients = {}", settings.weights,
                                   settings.optimizer, settings.gradients);
  } else if (check == "update") {
    settings.threshold = table.number("threshold", 10, {1});
    settings.statistical = settings.clears = true;
    settings.scoring = fmt::format("window = {}", table.integer("window", 20, kWindows));
  } else if (check == "reduce" || check == "matmul" || check == "moments") {
    settings.threshold = table.number("threshold", 1, {});
    // 1 is the bound on rounding, and below it nothing is guaranteed.
    settings.statistical = settings.threshold < 1;
    if (check == "matmul") settings.sample = table.number("sample", 1, {1e-6, 1});
  }
  return settings;
}

}  // namespace ringfault::sim
