#include "ringfault/sim/check_settings.hpp"

#include <fmt/core.h>

#include <array>

#include "ringfault/core/scenario/check_keys.hpp"

namespace ringfault::sim {
namespace {

CheckSettings read_spike_settings(std::string_view check, const Table& table) {
  constexpr std::array kUsuals{"against = \"both\"", "against = \"history\"", "against = \"peers\"",
                               "preset = \"megatron\""};
  const SpikeSettings spike = SpikeSettings::read(check, table);
  return {.threshold = spike.threshold,
          .statistical = true,
          .scoring = fmt::format("{}, window = {}, tolerance = {}{}",
                                 kUsuals.at(static_cast<std::size_t>(spike.against)), spike.window,
                                 spike.audit.tolerance, spike.reduced ? ", reduced = true" : "")};
}

}  // namespace

CheckSettings CheckSettings::read(std::string_view check, const Table& table) {
  if (check == "norm" || check == "loss" || check == "megatron")
    return read_spike_settings(check, table);
  CheckSettings settings;
  if (check == "replay") {
    settings.threshold = AuditOptions::read(table, {}).tolerance;
    settings.statistical = settings.threshold > 0;
    settings.scoring = settings.statistical ? "a tolerance" : "no tolerance";
  } else if (check == "seal") {
    const SealSettings seal = SealSettings::read(table);
    settings.weights = seal.weights;
    settings.optimizer = seal.optimizer;
    settings.gradients = seal.gradients;
    settings.scoring = fmt::format("weights = {}, optimizer = {}, gradients = {}", settings.weights,
                                   settings.optimizer, settings.gradients);
  } else if (check == "update") {
    const UpdateSettings update = UpdateSettings::read(table);
    settings.threshold = update.threshold;
    settings.statistical = true;
    settings.scoring = fmt::format("window = {}", update.window);
  } else if (check == "reduce" || check == "matmul" || check == "moments") {
    settings.threshold = read_bound(table).threshold;
    // 1 is the bound on rounding, and below it a healthy run can raise an alarm.
    settings.statistical = settings.threshold < 1;
    if (check == "matmul") settings.sample = table.number("sample", 1, {1e-6, 1});
  }
  return settings;
}

}  // namespace ringfault::sim
