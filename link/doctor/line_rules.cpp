#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

using readers::Quirk;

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
  const bool has_risen = count.growth && count.growth->increase > 0;
  if (count.quirk == Quirk::counts_boot && !has_risen) return;
  const bool counts_changes = count.quirk == Quirk::counts_state_changes;
  if (counts_changes && !has_risen && total <= 3) return;
  const std::string_view noun = counts_changes ? "link-state change" : rule.noun;
  if (amount_of(count) > rule.allowed) {
    const std::string name = rule.counter == Counter::line_errors ? " (" + count.origin + ")" : "";
    port.add({count.growth ? rule.when_rising : rule.as_total, rule.rule,
              amount_text(count, noun) + name});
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

// A ratio tells of losses that no counter has. It may cover the time since they were cleared,
// so it counts even beside a count of 0. It is old if it never rose, and is now 0 or the counters
// hold old losses.
void judge_loss_ratio(const readers::Series& series, std::string_view name, PortDiagnosis& port) {
  const Count* losses = loss_count(*port.port);
  if (series.empty() || (losses != nullptr && amount_of(*losses) > 0)) return;
  port.examined();
  const double highest = highest_of(series), last = series.last().value_or(0);
  if (highest == 0) return;
  const bool rose =
      !std::ranges::is_sorted(series.readings(), std::greater(), &readers::Reading::value);
  const bool is_old = !rose && (last == 0 || (losses != nullptr && losses->total > 0));
  port.add({is_old ? Verdict::watch : Verdict::bad, "uncorrectable",
            fmt::format("{} {}{}{}", name, highest > last ? "has reached " : "",
                        ratio_text(highest), is_old ? ", from before" : "")});
}

void judge_losses(const Settings& settings, PortDiagnosis& port) {
  using enum Verdict;
  const auto& allowed = settings.allowed;
  const Count& stomped = (*port.port)[Counter::stomped_frames];
  const bool are_stomped = stomped.quirk == Quirk::repeats_crc_errors && amount_of(stomped) > 0 &&
                           amount_of(stomped) == amount_of((*port.port)[Counter::crc_errors]);
  const Verdict of_crc = are_stomped ? watch : bad;
  for (const MustBeZero& rule : std::initializer_list<MustBeZero>{
           {Counter::uncorrectable_codewords, "uncorrectable", "uncorrectable codeword",
            allowed.uncorrectable, bad, bad},
           {Counter::crc_errors, "crc", "CRC error", allowed.crc_errors, of_crc, of_crc},
           {Counter::symbol_errors, "symbol", "uncorrected symbol error", allowed.uncorrectable,
            bad, bad},
           {Counter::replays, "replay", "replay", allowed.crc_errors, watch, bad},
           {Counter::line_errors, "line_error", "other line error", allowed.crc_errors, watch,
            watch},
           {Counter::stomped_frames, "stomped", "already damaged frame", allowed.crc_errors, watch,
            watch},
           // Every reboot of the other end is one.
           {Counter::link_downs, "link_down", "link-down event", allowed.link_downs, watch, bad},
           {Counter::link_recoveries, "link_down", "link retraining", allowed.link_downs, watch,
            watch}}) {
    judge_counter(rule, port);
  }
  judge_loss_ratio(port.port->post_fec_ber, "post-FEC BER", port);
  judge_loss_ratio(port.port->frame_loss_ratio, "frame loss ratio", port);
}

void judge_warnings(const Settings& settings, PortDiagnosis& port) {
  const bool is_down = port.port->up == false;
  // The state alone does not tell a broken link from a port that is not in use.
  const readers::Module& module = port.port->module;
  const bool has_more =
      port.verdict != Verdict::unknown || !module.lanes.empty() || !module.temperature_c.empty();
  if (is_down) port.add({has_more ? Verdict::watch : Verdict::unknown, "down", "the link is down"});
  const double speed = port.port->bits_per_second.value_or(0);
  const double wanted = settings.bits_per_second.value_or(0);
  // InfiniBand's FDR is called 56G, and carries 54.5G.
  const bool is_slow = speed > 0 && speed < 0.95 * wanted;
  if (is_slow && !is_down) {
    port.add(
        {Verdict::watch, "speed",
         fmt::format("the link runs at {:g}G, and {:g}G is expected", speed / 1e9, wanted / 1e9)});
  }
  // A link that is down has no speed or width, and a link at the expected speed is fast enough.
  const bool may_be_slow = is_down || (wanted > 0 && speed > 0 && !is_slow);
  for (const auto& [key, text] : port.port->warnings) {
    const auto& [rule, subject] = key;
    const bool says_slow = (rule == "speed" || rule == "width") && subject != "change";
    if (rule == readers::kAboveLink) {
      port.notes.push_back(text);
    } else if (!says_slow || !may_be_slow) {
      port.add({rule == "dark" ? Verdict::bad : Verdict::watch, rule, text});
    }
  }
}

}  // namespace

void judge_line(const Settings& settings, PortDiagnosis& port) {
  judge_losses(settings, port);
  judge_ber(settings, port);
  const Count* corrected = corrected_count(*port.port);
  if (corrected != nullptr && amount_of(*corrected) == 0) port.examined();
  if (corrected != nullptr && amount_of(*corrected) > 0 && !port.pre_fec_ber) {
    port.notes.emplace_back(
        rate_of(*corrected)
            ? "its speed is unknown, so its BER has only a lower bound; set ports.speed"
            : "the corrected count has no time span, so it gives no BER");
  }
  judge_warnings(settings, port);
}

}  // namespace ringfault::doctor
