#include "ringfault/link/readers/unread_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/link/readers/error_words.hpp"

namespace ringfault::readers {
namespace {

// These say that something is wrong without a count.
constexpr std::string_view kFailureWords =
    "down fail failed failure cannot unable denied degraded flapping xid";
// Fewer lines than this are a title or a remark.
constexpr int kLinesOfOutput = 3;

// The highest number that is a word of its own, or -1. mlxlink's 15E-255 is 0.
double highest_number(std::string_view text) {
  double highest = -1;
  for (std::string_view word : parts_of(text, " \t,;:=|()[]<>\"")) {
    word.remove_prefix(std::min(word.size(), word.find_first_not_of('.')));
    if (word.empty() || !is_digit(word.front())) continue;
    const auto number =
        take_prefix(word, "0x")
            ? static_cast<double>(word.find_first_not_of('0') != std::string_view::npos)
            : take_number(word).value_or(0);
    highest = std::max(highest, number < 1e-200 ? 0 : number);
  }
  return highest;
}

bool names_losses(std::string_view words) {
  return seems_to_count_errors(words) ||
         has_any_word(words,
                      "discard discards discarded drop drops dropped lost timeouts retransmits "
                      "retransmissions");
}

bool names_hardware_fault(const Line& line, std::string_view words) {
  if (has(line.text, "NCCL WARN NET") || has(line.text, "NVRM: Xid")) return true;
  const std::string_view value = line.key.empty() ? line.text : line.value;
  if (says_unknown(value)) return false;
  return std::ranges::any_of(
      std::array{"symbol_err", "crc_err", "fcs_err", "rcv_err", "replay_err", "link_down",
                 "uncorrectable", "signal_integrity"},
      [&](const char* sign) { return has(words, sign) && highest_number(value) != 0; });
}

// "ERROR: could not read the counters", or "mlxlink: command not found".
bool is_complaint(const Line& line) {
  return has(line.text, "not found") ||
         ((line.key.ends_with("error") || line.key == "warning") && !line.value.empty() &&
          is_letter(line.value.front()) && !says_unknown(line.value));
}

// "rx_wqe_err: 0", which grep may have left above the first counter that is known.
bool is_drivers_counter(const Line& line) {
  return has(line.label, "_") && !has(line.label, " ") && number_of(line.value);
}

bool label_tells_of_fault(const Line& line, std::string_view words) {
  const std::string value = words_in(line.value);
  return has_any_word(value, kFailureWords) || has_any_word(value, "dbm") ||
         (has_any_word(words, "alarm warning") && value == "on") ||
         (names_losses(words) && highest_number(line.value) > 0) ||
         (seems_to_count_errors(words) && is_one_of(value, "on yes true"));
}

}  // namespace

std::string UnreadText::place_of(std::string_view text) const {
  return fmt::format("line {}: text in no known format, from '{}' on", scan_.source->line(),
                     text.substr(0, 60));
}

void UnreadText::add(const Line& line, bool is_labelled) {
  if (!first_.empty() && !first_of_hardware_.empty()) return;
  const std::string_view text = line.text.substr(0, 500);
  const std::string words = words_in(text);
  const bool may_be_title = std::exchange(at_start_, false) && line.key.empty() &&
                            !has(text, "=") && !has_any_word(words, kFailureWords);
  if (first_of_hardware_.empty() && names_hardware_fault(line, words))
    first_of_hardware_ = place_of(text);
  if (!first_.empty()) return;
  if (is_complaint(line)) {
    first_ = place_of(text);
  } else if (!is_labelled && !is_drivers_counter(line)) {
    add_to_passage(std::string(text), words);
  } else if (label_tells_of_fault(line, words)) {
    first_ = place_of(text);
  }
  if (!may_be_title) return;
  title_ = {std::exchange(first_, {}), std::exchange(first_of_hardware_, {})};
}

void UnreadText::add_to_passage(std::string text, std::string_view words) {
  const std::string place = place_of(text);
  if (const auto date = scan_.calendar.find(text)) text.erase(date->begin, date->end - date->begin);
  const double highest = highest_number(text);
  passage_.names_losses |= names_losses(words);
  passage_.lines_with_numbers += highest >= 0 ? 1 : 0;
  if (passage_.opening.empty() && (passage_.names_losses || highest >= 0)) passage_.opening = place;
  if (has_any_word(words, kFailureWords)) {
    first_ = place;
  } else if ((passage_.names_losses && highest > 0) ||
             passage_.lines_with_numbers >= kLinesOfOutput) {
    first_ = passage_.opening;
  }
}

void UnreadText::finish() {
  // A table may be headed "CRC errors in rack 12".
  if (scan_.formats.empty() || scan_.formats.front() != "CSV") {
    if (!title_.first.empty()) first_ = title_.first;
    if (!title_.second.empty()) first_of_hardware_ = title_.second;
  }
  const std::string& place = first_.empty() || scan_.ports.empty() ? first_of_hardware_ : first_;
  if (!place.empty()) scan_.not_understood.push_back(place);
}

}  // namespace ringfault::readers
