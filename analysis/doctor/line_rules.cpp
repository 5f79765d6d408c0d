#include <fmt/core.h>

#include <cmath>

#include "ringfault/analysis/doctor/measures.hpp"
#include "ringfault/analysis/doctor/rules.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::doctor {
namespace {

struct MustBeZero {
  Counter counter;
  std::string_view rule, noun;
  double allowed;
  // With one reading, so that it may be of long ago.
  Verdict as_total, when_rising;
};

void judge_counter(const MustBeZero& rule, PortDiagnosis& port) {
  const Count& count = (*port.port)[rule.counter];
  if (!count.known()) return;
  // That a link stayed up does not make it clean.
  if (rule.as_total == Verdict::bad) port.examined();
  const double total = count.total.value_or(0);
  // Linux counts one at boot, before the link first comes up.
  if (count.origin.starts_with("carrier_down") && !(count.growth && count.growth->increase > 0))
    return;
  if (amount_of(count) > rule.allowed) {
    port.add({count.growth ? rule.when_rising : rule.as_total, rule.rule,
              amount_text(count, rule.noun)});
  } else if (count.saturated) {
    port.add({Verdict::watch, rule.rule,
              fmt::format("{} is stuck at its ceiling of {}; clear it", count.origin,
                          count_text(total))});
  } else if (total > rule.allowed) {
    port.add(
        {Verdict::watch, rule.rule,
         fmt::format("{}, but {} from before", amount_text(count, rule.noun), count_text(total))});
  }
}

void judge_losses(const Settings& settings, PortDiagnosis& port) {
  using enum Verdict;
  const auto& allowed = settings.allowed;
  for (const MustBeZero& rule : std::initializer_list<MustBeZero>{
           {Counter::uncorrectable_codewords, "uncorrectable", "uncorrectable codeword",
            allowed.uncorrectable, bad, bad},
           {Counter::crc_errors, "crc", "CRC error", allowed.crc_errors, bad, bad},
           {Counter::symbol_errors, "symbol", "uncorrected symbol error", allowed.uncorrectable,
            bad, bad},
           // Every reboot of the other end is one.
           {Counter::link_downs, "link_down", "link-down event", allowed.link_downs, watch, bad},
           {Counter::link_recoveries, "link_down", "link retraining", allowed.link_downs, watch,
            watch}}) {
    judge_counter(rule, port);
  }
  // The ratios stand in where the counts were cut away.
  if (loss_count(*port.port) != nullptr) return;
  for (const auto& [series, name] : {std::pair(&port.port->post_fec_ber, "post-FEC BER"),
                                     std::pair(&port.port->frame_loss_ratio, "frame loss ratio")}) {
    const double ratio = series->last().value_or(0);
    if (!series->empty()) port.examined();
    if (ratio > 0) port.add({bad, "uncorrectable", fmt::format("{} {}", name, ratio_text(ratio))});
  }
}

void judge_ber(const Settings& settings, PortDiagnosis& port) {
  port.pre_fec_ber = pre_fec_ber_of(*port.port, settings);
  const auto [clean, hurts, margin] = settings.ber;
  const double ber = port.pre_fec_ber.value_or(0);
  const double peak = port.port->pre_fec_ber_max.last().value_or(0);
  if (port.pre_fec_ber) port.examined();
  if (ber > hurts * (1 + margin)) {
    port.add({Verdict::bad, "ber",
              fmt::format("pre-FEC BER {}, above {}", ratio_text(ber), ratio_text(hurts))});
  } else if (ber > 0 && ber >= clean) {
    port.add({Verdict::watch, "ber",
              fmt::format("pre-FEC BER {}, where clean is under {}", ratio_text(ber),
                          ratio_text(clean))});
  }
  if (peak > hurts * (1 + margin) && ber <= hurts * (1 + margin))
    port.add({Verdict::watch, "ber", fmt::format("pre-FEC BER has reached {}", ratio_text(peak))});
}

}  // namespace

void judge_line(const Settings& settings, PortDiagnosis& port) {
  judge_losses(settings, port);
  judge_ber(settings, port);
  const Count* corrected = corrected_count(*port.port);
  if (corrected != nullptr && amount_of(*corrected) == 0) port.examined();
  if (corrected != nullptr && amount_of(*corrected) > 0 && !port.pre_fec_ber) {
    port.notes.emplace_back(rate_of(*corrected)
                                ? "its speed is unknown, so there is no BER; set ports.speed"
                                : "the corrected count has no time span, so it gives no BER");
  }
  if (port.port->up != false) return;
  port.notes.emplace_back("the link is down");
  if (port.verdict == Verdict::clean) port.verdict = Verdict::unknown;
}

}  // namespace ringfault::doctor
