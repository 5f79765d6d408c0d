#include "ringfault/link/readers/unread_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/link/readers/error_words.hpp"

namespace ringfault::readers {
namespace {

// The words that say that something is wrong without a count.
constexpr std::string_view kFailureWords =
    "down fail failed failure cannot unable denied degraded flapping unplugged xid";
// The words of the tools' own headings, and of those that people put between outputs.
constexpr std::string_view kHeadingWords =
    "operational supported troubleshooting tool information info physical counters and ber module "
    "histogram of fec errors header range occurrences statistics stats standard for nic values "
    "host hostname device interface time timestamp date at on before after start end";
// In a heading, a number may follow these words.
constexpr std::string_view kNumberedWords = "port node rack run sample snapshot reading";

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
  if (has(line.text, "NCCL WARN NET") || has(line.text, "Xid (")) return true;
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

// A host, a device or a file: "gpu7", "0000:3b:00.0" or "dumps/a.txt".
bool is_name(std::string_view word) {
  return is_device(word) || has(word, "/") ||
         (is_letter(word.front()) && word.find_first_of("0123456789.") != std::string_view::npos);
}

// Whether the text has only names, a time in seconds and the words of headings.
bool is_heading(std::string_view text) {
  std::string before;
  // pdsh and grep put a host, a file or a line's number in front.
  if (const std::size_t end = text.find_first_of(":-"); end != std::string_view::npos) {
    const std::string_view front = text.substr(0, end);
    if ((text[end] == ':' && !has(front, " ")) || index_of(front)) text.remove_prefix(end + 1);
  }
  for (std::string_view word : parts_of(text, " \t=#*[]{}<>(),'\"|+")) {
    const std::string key = key_of(word);
    if (key.empty()) continue;
    word = word.substr(0, word.find_last_not_of(":.") + 1);
    const double number = number_of(word).value_or(-1);
    if (!is_one_of(key, kHeadingWords) && !is_one_of(key, kNumberedWords) && !is_name(word) &&
        !(number >= 0 && is_one_of(before, kNumberedWords)) && !(number > 1.4e9 && number < 2.2e9))
      return false;
    before = key;
  }
  return true;
}

// A comment, a heading between marks, or a notice of the shell or of SONiC.
bool is_remark(const Line& line) {
  return is_one_of(line.key, "host hostname node") ||
         std::ranges::any_of(std::array{"#", "==", "-- ", "--- ", "**", "Last login",
                                        "Last cached time", "Reminder:"},
                             [&](const char* start) { return line.text.starts_with(start); });
}

bool label_tells_of_fault(const Line& line, std::string_view words) {
  const std::string value = words_in(line.value);
  return has_any_word(value, kFailureWords) || has_any_word(value, "dbm") ||
         (has_any_word(words, "alarm warning") && value == "on") ||
         (names_losses(words) && highest_number(line.value) > 0) ||
         (seems_to_count_errors(words) && is_one_of(value, "on yes true"));
}

}  // namespace

bool UnreadText::is_harmless(const Line& line, bool is_labelled, std::string_view words) const {
  if (is_complaint(line)) return false;
  if (is_labelled) return !label_tells_of_fault(line, words);
  // A driver's counter, such as grep may leave above the first counter that is known.
  if (const auto count = number_of(line.value);
      count && !has(line.label, " ") && !is_name(line.label) &&
      !is_one_of(line.key, "time timestamp date host node"))
    return *count == 0 || !may_count_link_faults(line.label);
  std::string text(line.text.substr(0, 500));
  if (const auto date = scan_.calendar.find(text)) text.erase(date->begin, date->end - date->begin);
  if (has_any_word(words, kFailureWords) || (names_losses(words) && highest_number(text) > 0))
    return false;
  return is_remark(line) || is_heading(text);
}

void UnreadText::add(const Line& line, bool is_labelled) {
  if (!first_.empty() && !first_of_hardware_.empty()) return;
  const std::string words = words_in(line.text.substr(0, 500));
  const bool may_be_title = std::exchange(at_start_, false) && line.key.empty() &&
                            !has(line.text, "=") && !has_any_word(words, kFailureWords);
  const auto place = [&] {
    return fmt::format("line {}: text in no known format, from '{}' on", scan_.source->line(),
                       line.text.substr(0, 60));
  };
  if (first_of_hardware_.empty() && names_hardware_fault(line, words)) first_of_hardware_ = place();
  if (first_.empty() && !is_harmless(line, is_labelled, words)) first_ = place();
  if (may_be_title) title_ = {std::exchange(first_, {}), std::exchange(first_of_hardware_, {})};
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
