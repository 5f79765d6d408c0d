#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/association.hpp"
#include "ringfault/link/doctor/costs.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/port_test.hpp"
#include "ringfault/link/doctor/rules.hpp"
#include "ringfault/link/doctor/total_cost.hpp"

namespace ringfault::doctor {
namespace {

bool loses_frames(const RateTest& test) {
  const Count* losses = loss_count(*test.port->port);
  return test.port->verdict == Verdict::bad && losses != nullptr && amount_of(*losses) > 0;
}

// Bonferroni's, with weights. Ports that lose frames are suspects anyway, so they count only each
// other. Of the other ports' corrected errors, the rate that varies most is likeliest to be a bad
// link's: the k-th gets a share of the false alarms that is in proportion to 1/k.
void allow_for_all_tests(const Settings& settings, std::vector<RateTest>& tests) {
  const auto lossy = std::ranges::count_if(tests, loses_frames);
  std::vector<RateTest*> ranked;
  for (RateTest& test : tests) {
    test.family = static_cast<double>(loses_frames(test) ? lossy : std::ssize(tests));
    if (!loses_frames(test) && !test.of_losses && test.count != nullptr) ranked.push_back(&test);
  }
  std::ranges::stable_sort(ranked, std::greater(), &RateTest::variation);
  double harmonic = 0, place = 0;
  for (std::size_t k = 1; k <= ranked.size(); ++k) harmonic += 1 / static_cast<double>(k);
  for (RateTest* test : ranked)
    test->family *= ++place * harmonic / static_cast<double>(ranked.size());
  for (RateTest& test : tests) {
    test.effect.p_value = std::min(1.0, test.effect.p_value * test.family);
    test.effect.significant = test.effect.p_value <= settings.steps.false_alarms;
  }
}

bool is_worth_telling(const Settings& settings, const RateTest& test) {
  const StepEffect& effect = test.effect;
  // Even if it costs little.
  if (effect.significant && loses_frames(test)) return true;
  const bool likely =
      effect.significant || effect.rose_at_shift || effect.p_value <= settings.steps.likely_p_value;
  return test.cost.slowdown >= settings.steps.least_cost &&
         effect.correlation >=
             (likely ? settings.steps.least_correlation : settings.steps.likely_correlation);
}

std::string effect_text(const StepEffect& effect) {
  if (effect.rose_at_shift && !effect.significant)
    return fmt::format(
        "its {} rose when the steps slowed and stayed up, though one change can be chance",
        effect.signal);
  std::string text =
      fmt::format("steps slow down with its {} (r = {:.2f}", effect.signal, effect.correlation);
  if (effect.significant) text += ", p < " + ratio_text(std::max(effect.p_value, 1e-30));
  if (effect.lag_seconds != 0) {
    text += fmt::format(", {} {}", format_duration(Duration(std::abs(effect.lag_seconds))),
                        effect.lag_seconds > 0 ? "later" : "earlier");
  }
  text += effect.traffic_removed ? ", traffic taken out)" : ")";
  return effect.significant ? text : text + ", though chance cannot be ruled out";
}

void adopt(const RateTest& test) {
  PortDiagnosis& port = *test.port;
  port.effect = test.effect;
  // Corrected errors take no time themselves.
  const Count* losses = loss_count(*port.port);
  const bool lossless =
      !test.of_losses && losses != nullptr && losses->growth && losses->growth->increase == 0;
  if (test.effect.significant || (port.verdict == Verdict::bad && !lossless)) port.cost = test.cost;
  // Load can raise both the corrected errors and the step time.
  const bool may_be_load =
      !test.of_losses && traffic_count(*port.port) == nullptr && !port.high_peak_ber;
  const bool shown = test.effect.significant && (port.high_ber || !(lossless || may_be_load));
  const char* doubt = may_be_load ? ", but no counter of traffic rules out the load" : "";
  port.add({shown ? Verdict::bad : Verdict::watch, "steps",
            effect_text(test.effect) + (lossless ? ", but it lost no frame" : doubt)});
}

// Without a counter of losses, only the steps can show whether a high BER does harm.
void excuse_ber(PortDiagnosis& port) {
  if (!port.high_ber || port.effect || loss_count(*port.port) != nullptr) return;
  port.verdict = Verdict::watch;
  for (Finding& finding : port.findings) {
    if (finding.rule == "ber") {
      finding.level = Verdict::watch;
      finding.text += ", but the step time does not follow its errors";
    }
    port.verdict = std::max(port.verdict, finding.level);
  }
}

// Where the corrected errors of many ports follow the steps, something moves them all.
void drop_common_cause(const Settings& settings, std::vector<RateTest>& tests,
                       Diagnosis& diagnosis) {
  const auto is_shared = [](const RateTest& test) {
    return !test.of_losses && test.port->verdict != Verdict::bad;
  };
  const auto ports = std::ranges::count_if(tests, is_shared);
  if (ports < 3 ||
      static_cast<double>(ports) <= settings.steps.common_share * diagnosis.ports_beside_steps)
    return;
  std::erase_if(tests, is_shared);
  diagnosis.other_causes.push_back(
      {Cause::traffic,
       fmt::format("the corrected errors of {} of {} rise with the step time, as load or heat "
                   "would make them",
                   with_commas(ports), counted(diagnosis.ports_beside_steps, "port")),
       true});
}

// A port whose bad spells happen to overlap those of the first must explain what that one leaves.
void drop_echoes(const Settings& settings, const Timeline& timeline, std::vector<RateTest>& tests) {
  if (tests.empty() || !tests.front().effect.significant) return;
  const RateTest first = tests.front();
  const Track left = regress_out(timeline.beyond_load(shifted(first.errors(timeline), -first.lag)),
                                 timeline.beyond_load(timeline.lost_share()));
  std::erase_if(tests, [&](const RateTest& test) {
    if (test.port == first.port) return false;
    const auto found = associate(timeline.beyond_load(test.errors(timeline)), left,
                                 timeline.bins_in(settings.steps.lag));
    return !found || found->p_value * test.family > settings.steps.false_alarms;
  });
}

// A link that worsens slowly passes no test, but may well be why the steps have slowed.
void tell_of_growing_losses(const Timeline& timeline, PortDiagnosis& port, Diagnosis& diagnosis) {
  constexpr double kLeastGrowth = 1.5, kFewestLosses = 1000;
  const Count* losses = loss_count(*port.port);
  if (port.verdict != Verdict::bad || port.effect || losses == nullptr ||
      !(amount_of(*losses) >= kFewestLosses) ||
      !(timeline.growth_at_shift(timeline.per_step(timeline.rate(*losses))) >= kLeastGrowth))
    return;
  port.add({Verdict::unknown, "steps", "it loses more frames in each step since the steps slowed"});
  diagnosis.ports_were_quiet_at_shift = false;
}

}  // namespace

void attribute_steps(const Settings& settings, const Timeline* timeline, Diagnosis& diagnosis) {
  std::vector<RateTest> tests;
  std::vector<PortDiagnosis*> beside_steps;
  for (PortDiagnosis& port : diagnosis.ports) {
    if (port.verdict == Verdict::bad) port.cost = modelled_cost(settings, *port.port);
    if (timeline != nullptr && test_port(settings, *timeline, port, tests))
      beside_steps.push_back(&port);
  }
  diagnosis.ports_beside_steps = static_cast<int>(beside_steps.size());
  diagnosis.ports_were_quiet_at_shift =
      timeline != nullptr && diagnosis.ports_beside_steps > 0 && timeline->spans_shift();
  allow_for_all_tests(settings, tests);
  std::erase_if(tests, [&](const RateTest& test) { return !is_worth_telling(settings, test); });
  drop_common_cause(settings, tests, diagnosis);
  // Ports that lose frames come first, and of each port's rates the one that explains most.
  std::ranges::stable_sort(tests, std::greater(), [](const RateTest& test) {
    return std::tuple(test.effect.significant, loses_frames(test), test.effect.correlation);
  });
  if (timeline != nullptr) drop_echoes(settings, *timeline, tests);
  std::vector<RateTest> fitted;
  for (const RateTest& test : tests) {
    if (!test.port->effect) adopt(test);
    if (!test.effect.significant) continue;
    auto own = std::ranges::find(fitted, test.port, &RateTest::port);
    if (own == fitted.end()) own = fitted.insert(own, test);
    // Each kind of loss explains a part of the cost.
    std::optional<Cost>& cost = test.port->cost;
    if (test.of_losses && cost && cost->interval && test.cost.slowdown > cost->interval->high) {
      cost = test.cost;
      *own = test;
    }
  }
  for (PortDiagnosis* port : beside_steps) {
    excuse_ber(*port);
    if (timeline != nullptr) tell_of_growing_losses(*timeline, *port, diagnosis);
  }
  add_up_costs(settings, timeline, std::move(fitted), diagnosis);
}

}  // namespace ringfault::doctor
