#include "ringfault/core/prometheus.hpp"

#include <fmt/core.h>

#include <cctype>
#include <cmath>

#include "ringfault/core/encoding.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::prometheus {
namespace {

class SampleReader {
 public:
  SampleReader(std::string_view line, const std::string& origin, int number)
      : rest_(line), origin_(origin), number_(number) {}

  Sample read() {
    Sample sample{.name = name("a metric's name")};
    if (take('{')) {
      while (!take('}')) {
        const std::string key = name("a label's name or '}'");
        if (!take('=')) fail("'=' after the label " + key);
        if (!sample.labels.emplace(key, quoted()).second) fail("only one label " + key);
        if (!take(',') && !rest_.starts_with('}')) fail("',' or '}' after the label " + key);
      }
    }
    sample.value = number("a number as the value of " + sample.name);
    // OpenMetrics puts an exemplar after a '#'.
    if (!rest_.empty() && !rest_.starts_with('#')) sample.timestamp = number("a timestamp");
    if (!rest_.empty() && !rest_.starts_with('#')) fail("the end of the line");
    return sample;
  }

 private:
  bool take(char letter) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(letter)) return false;
    rest_ = trimmed(rest_.substr(1));
    return true;
  }

  std::string name(const char* expected) {
    std::size_t end = 0;
    for (; end < rest_.size(); ++end) {
      const auto letter = static_cast<unsigned char>(rest_[end]);
      const bool fits = (end == 0 ? std::isalpha(letter) : std::isalnum(letter)) != 0;
      if (!fits && letter != '_' && letter != ':') break;
    }
    if (end == 0) fail(expected);
    const std::string_view word = rest_.substr(0, end);
    rest_.remove_prefix(end);
    return std::string(word);
  }

  std::string quoted() {
    if (!rest_.starts_with('"')) fail("a label's value in double quotes");
    std::string value;
    for (std::size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == '"') {
        rest_.remove_prefix(i + 1);
        return value;
      }
      const bool escaped = rest_[i] == '\\' && i + 1 < rest_.size();
      i += escaped ? 1 : 0;
      value += escaped && rest_[i] == 'n' ? '\n' : rest_[i];
    }
    fail("a closing '\"'");
  }

  double number(const std::string& expected) {
    rest_ = trimmed(rest_);
    const std::string word = lowercase(rest_.substr(0, rest_.find_first_of(" \t")));
    const bool special = word == "nan" || word == "inf" || word == "+inf" || word == "-inf";
    const auto value = special ? std::stod(word) : parse_number(word);
    if (!value) fail(expected);
    rest_ = trimmed(rest_.substr(word.size()));
    return *value;
  }

  [[noreturn]] void fail(const std::string& expected) const {
    throw InputError(fmt::format(
        "{}:{}: not Prometheus's text format: expected {}, but found {}", origin_, number_,
        expected,
        rest_.empty() ? "the end of the line" : fmt::format("'{}'", rest_.substr(0, 40))));
  }

  std::string_view rest_;
  const std::string& origin_;
  int number_;
};

}  // namespace

std::string Sample::label(std::string_view key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? "" : found->second;
}

std::vector<Sample> parse(std::string_view text, const std::string& origin) {
  std::vector<Sample> samples;
  const std::string plain = without_colours(text);
  int number = 0;
  for (const std::string_view written : split(plain, '\n')) {
    ++number;
    const std::string_view line = trimmed(written);
    if (line.empty() || line.starts_with('#')) continue;
    samples.push_back(SampleReader(line, origin, number).read());
  }
  return samples;
}

std::string line_of(std::string_view name, const Labels& labels, double value) {
  std::string pairs;
  for (const auto& [key, text] : labels) {
    pairs += fmt::format("{}{}=\"", pairs.empty() ? "{" : ",", key);
    // One byte that is not UTF-8 makes a scraper drop the whole file.
    for (const char letter : valid_utf8(text)) {
      if (letter == '\\' || letter == '"' || letter == '\n') pairs += '\\';
      pairs += letter == '\n' ? 'n' : letter;
    }
    pairs += '"';
  }
  const char* special = std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
  return fmt::format("{}{}{} {}\n", name, pairs, pairs.empty() ? "" : "}",
                     std::isfinite(value) ? fmt::format("{}", value) : special);
}

}  // namespace ringfault::prometheus
