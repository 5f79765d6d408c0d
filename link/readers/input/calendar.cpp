#include "ringfault/link/readers/input/calendar.hpp"

#include <chrono>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

class DateReader {
 public:
  explicit DateReader(std::string_view text) : rest_(text) {}

  bool read() {
    if (rest_.empty()) return false;
    if (!(attempt(&DateReader::year_first) || attempt(&DateReader::year_last) ||
          attempt(&DateReader::in_words)))
      return false;
    return year_ >= 1990 && year_ < 2200 && date().ok();
  }

  double local() const {
    return 86400.0 * std::chrono::sys_days(date()).time_since_epoch().count() + seconds.value_or(0);
  }
  std::size_t left() const { return rest_.size(); }

  std::optional<double> seconds, offset;
  bool ambiguous = false;

 private:
  std::chrono::year_month_day date() const { return std::chrono::year(year_) / month_ / day_; }

  bool attempt(bool (DateReader::*part)()) {
    const DateReader before = *this;
    if ((this->*part)()) return true;
    *this = before;
    return false;
  }

  bool take(std::string_view letters) {
    if (rest_.empty() || letters.find(rest_[0]) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool skip(std::string_view letters) {
    while (take(letters)) {
    }
    return true;
  }

  bool digits(int& number, std::size_t least, std::size_t most) {
    std::size_t count = 0;
    for (number = 0; count < most && count < rest_.size() && is_digit(rest_[count]); ++count)
      number = 10 * number + (rest_[count] - '0');
    rest_.remove_prefix(count);
    return count >= least;
  }

  bool no_digit_follows() const { return rest_.empty() || !is_digit(rest_[0]); }

  bool time_of_day() {
    int hour = 0, minute = 0, second = 0;
    if (!take("T _-,t") || !skip(" ") || !digits(hour, 1, 2)) return false;
    const bool parted = take(":-_.");
    if (!digits(minute, 2, 2)) return false;
    const bool more =
        !parted ? !no_digit_follows() : rest_.size() > 2 && is_digit(rest_[1]) && take(":-_.");
    if (more && !digits(second, 2, 2)) return false;
    double fraction = 0, unit = 1;
    if (more && rest_.size() > 1 && is_digit(rest_[1]) && take(".,")) {
      for (int digit = 0; digits(digit, 1, 1); unit *= 10) fraction = 10 * fraction + digit;
    }
    if (const std::string half = lowercase(rest_.substr(0, 3)); half == " am" || half == " pm") {
      hour = hour % 12 + (half == " pm" ? 12 : 0);
      rest_.remove_prefix(3);
    }
    seconds = 3600 * hour + 60 * minute + second + (unit < 1e20 ? fraction / unit : 0);
    attempt(&DateReader::zone);
    return hour < 24 && minute < 60 && second < 61 && no_digit_follows();
  }

  bool zone() {
    take(" ");
    offset = take_zone(rest_);
    if (!offset && is_one_of(rest_.substr(0, 3), "CST IST BST")) {
      rest_.remove_prefix(3);
      return true;
    }
    return offset.has_value();
  }

  bool year_first() {
    if (!digits(year_, 4, 4)) return false;
    const bool parted = take("-/._");
    if (!digits(month_, parted ? 1 : 2, 2) || (parted && !take("-/._")) ||
        !digits(day_, parted ? 1 : 2, 2))
      return false;
    attempt(&DateReader::time_of_day);
    return no_digit_follows();
  }

  bool year_last() {
    if (!digits(day_, 1, 2)) return false;
    const bool dotted = take(".");
    if ((!dotted && !take("/-")) || !digits(month_, 1, 2) || !take("./-") || !digits(year_, 4, 4))
      return false;
    if (month_ > 12) std::swap(day_, month_);
    ambiguous = !dotted && day_ <= 12 && day_ != month_;
    attempt(&DateReader::time_of_day);
    return no_digit_follows();
  }

  // Its number from 1, or 0.
  int word_among(std::string_view names) {
    const std::size_t at =
        rest_.size() < 4 || !is_letter(rest_[0]) ? 1 : names.find(lowercase(rest_.substr(0, 3)));
    if (at % 4 != 0) return 0;
    while (!rest_.empty() && is_letter(rest_[0])) rest_.remove_prefix(1);
    skip(" ,-");
    return static_cast<int>(at / 4) + 1;
  }

  // "Tue Mar  4 00:44:44 UTC 2025" or "Tue 04 Mar 2025 12:44:44 AM UTC".
  bool in_words() {
    word_among("mon tue wed thu fri sat sun");
    const bool day_first = digits(day_, 1, 2) && skip(" -");
    month_ = word_among("jan feb mar apr may jun jul aug sep oct nov dec");
    if (month_ == 0 || (!day_first && !digits(day_, 1, 2))) return false;
    const bool year_next = attempt(&DateReader::spaced_year);
    attempt(&DateReader::time_of_day);
    return year_next || spaced_year();
  }

  bool spaced_year() { return skip(" ,") && digits(year_, 4, 4) && no_digit_follows(); }

  std::string_view rest_;
  int year_ = 0, month_ = 0, day_ = 0;
};

}  // namespace

std::optional<Calendar::Found> Calendar::at_start(std::string_view text) {
  DateReader date(text);
  if (!date.read() || date.ambiguous) return std::nullopt;
  return Found{date.offset ? date.local() - *date.offset : from_local(date.local()), 0,
               text.size() - date.left(), date.seconds.has_value()};
}

std::optional<Calendar::Found> Calendar::find(std::string_view text) {
  for (std::size_t at = 0; at + 8 <= text.size(); ++at) {
    if (at > 0 && (is_digit(text[at - 1]) || is_letter(text[at - 1]))) continue;
    if (auto found = at_start(text.substr(at))) {
      found->begin = at;
      found->end += at;
      return found;
    }
  }
  return std::nullopt;
}

std::optional<Stamp> Calendar::of_number(double number) {
  if (!(number >= 0 && number < 1e19)) return std::nullopt;
  if (number < 5e8) return Stamp{Clock::relative, number};
  while (number > 1e11) number /= 1000;
  return Stamp{Clock::utc, number};
}

std::optional<Stamp> Calendar::of_cell(std::string_view text) {
  if (const auto number = number_of(text)) return of_number(*number);
  if (const auto found = at_start(text)) {
    return found->end == text.size() ? std::optional(Stamp{Clock::utc, found->time}) : std::nullopt;
  }
  if (DateReader(text).read())
    throw InputError("'" + std::string(text) +
                     "' could have the day or the month first; write it like 2026-03-01 14:00:00");
  return std::nullopt;
}

double parse_time(std::string_view text, const std::string& time_zone) {
  const auto stamp = Calendar(time_zone).of_cell(trimmed(text));
  if (!stamp || stamp->clock != Clock::utc)
    throw InputError("'" + std::string(text) + "' is no time; write it like 2026-03-01T14:00:00Z");
  return stamp->time;
}

}  // namespace ringfault::readers
