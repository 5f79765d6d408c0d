#include "ringfault/link/readers/input/calendar.hpp"

#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/input/tokens.hpp"
#include "ringfault/link/readers/input/zones.hpp"

namespace ringfault::readers {
namespace {

double seconds_of(cctz::time_point<cctz::seconds> time) {
  return static_cast<double>(time.time_since_epoch().count());
}

// Finds the fields of a date at the start of a text, and where the date ends. cctz::parse cannot do
// that, because it takes only a text that is one whole date in one given format.
class DateReader {
 public:
  explicit DateReader(std::string_view text) : rest_(text) {}

  bool read() {
    if (rest_.empty()) return false;
    if (!(attempt(&DateReader::year_first) || attempt(&DateReader::year_last) ||
          attempt(&DateReader::in_words)))
      return false;
    // cctz carries a day that does not exist, such as 30 February, into the next month.
    const cctz::civil_day date(year_, month_, day_);
    return year_ >= 1990 && year_ < 2200 && date.month() == month_ && date.day() == day_;
  }

  cctz::civil_second local() const {
    return cctz::civil_second(year_, month_, day_) + second_of_day.value_or(0);
  }
  std::size_t left() const { return rest_.size(); }

  std::optional<int> second_of_day;
  double fraction = 0;
  std::optional<cctz::seconds> offset;
  // The day and the month could be swapped, as in 03/02/2026.
  bool ambiguous = false;

 private:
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
    // In "04:00-05", the 05 is a zone and no seconds.
    const std::string_view marks = rest_.starts_with(':') ? ":_." : ":-_.";
    const bool parted = take(marks);
    if (!digits(minute, 2, 2)) return false;
    const bool more =
        !parted ? !no_digit_follows() : rest_.size() > 2 && is_digit(rest_[1]) && take(marks);
    if (more && !digits(second, 2, 2)) return false;
    if (more && rest_.size() > 1 && is_digit(rest_[1]) && take(".,")) {
      const std::string_view decimals = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      fraction = number_of("0." + std::string(decimals)).value_or(0);
      rest_.remove_prefix(decimals.size());
    }
    if (const std::string half = lowercase(rest_.substr(0, 3)); half == " am" || half == " pm") {
      hour = hour % 12 + (half == " pm" ? 12 : 0);
      rest_.remove_prefix(3);
    }
    second_of_day = 3600 * hour + 60 * minute + second;
    attempt(&DateReader::named_zone);
    return hour < 24 && minute < 60 && second < 61 && no_digit_follows();
  }

  bool named_zone() {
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

  // Takes the name of a day or a month, and returns its number from 1, or 0 if there is none.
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

Calendar::Calendar(const std::string& zone) : zone_(zone_named(zone)), has_zone_(!zone.empty()) {}

double Calendar::from_local(cctz::civil_second local) {
  assumed_utc_ = !has_zone_;
  const cctz::time_zone::civil_lookup found = zone_.lookup(local);
  const double early = seconds_of(found.pre), late = seconds_of(found.post);
  // In the hour that comes twice in autumn, take the time that is nearer to the reading before.
  const bool use_late = found.kind == cctz::time_zone::civil_lookup::REPEATED &&
                        std::abs(late - last_) < std::abs(early - last_);
  return last_ = use_late ? late : early;
}

std::optional<Calendar::Found> Calendar::at_start(std::string_view text) {
  DateReader date(text);
  if (!date.read() || date.ambiguous) return std::nullopt;
  const double time =
      date.offset ? static_cast<double>(date.local() - cctz::civil_second() - date.offset->count())
                  : from_local(date.local());
  return Found{time + date.fraction, 0, text.size() - date.left(), date.second_of_day.has_value()};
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
