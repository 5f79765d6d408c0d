#include "ringfault/cli/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

constexpr std::size_t kMostPoints = 10'000;

std::vector<std::string> values_in(std::string_view list) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = 0;
  for (const char letter : list) {
    if (letter == ',' && depth == 0 && quote == 0) {
      values.emplace_back();
      continue;
    }
    values.back() += letter;
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else {
      depth += (letter == '[' || letter == '{' ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
    }
  }
  for (std::string& value : values) value = std::string(trimmed(value));
  return values;
}

}  // namespace

std::vector<SweepPoint> sweep_points(const std::vector<std::string>& sweeps) {
  std::vector<SweepPoint> points(1);
  for (const std::string& sweep : sweeps) {
    const auto fail = [&](const std::string& cause) {
      throw InputError(fmt::format("--sweep {}: {}", sweep, cause));
    };
    const std::size_t equals = sweep.find('=');
    if (equals == std::string::npos) fail("expected table.key=a,b,c");
    const std::string key = lowercase(trimmed(std::string_view(sweep).substr(0, equals)));
    const std::vector<std::string> values = values_in(std::string_view(sweep).substr(equals + 1));
    if (std::ranges::count(values, "") > 0) fail("has an empty value");
    if (std::ranges::count(points.front(), key, &SweepPoint::value_type::first) > 0)
      fail("that key is already swept");
    if (points.size() * values.size() > kMostPoints)
      fail(fmt::format("gives more than the limit of {} points", with_commas(kMostPoints)));
    std::vector<SweepPoint> longer;
    for (const SweepPoint& point : points) {
      for (const std::string& value : values) longer.emplace_back(point).emplace_back(key, value);
    }
    points = std::move(longer);
  }
  return points;
}

}  // namespace ringfault::cli
