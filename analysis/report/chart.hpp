#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "ringfault/core/statistics.hpp"

namespace ringfault::analysis {

enum class SeriesStyle : std::uint8_t { line, dots, both, ring, upright, level };

struct Chart {
  struct Axis {
    std::string title;
    bool logarithmic = false;
    // The axis reaches at least these.
    std::vector<double> includes;
  };
  struct Point {
    double x, y;
    // Error bars. One without a width is not drawn.
    Interval across{}, up{};
  };
  struct Series {
    std::string name;
    // An upright line stands at each x, and a level one lies at each y. Points that an axis cannot
    // show are left out.
    std::vector<Point> points;
    SeriesStyle style = SeriesStyle::line;
    // Series of one number have one colour in every chart; below 0, it is the series' place.
    int colour = -1;
    // A line then ends at a point that cannot be shown.
    bool broken_at_gaps = false;
    // Follows the name in the legend.
    std::string remark;
  };

  std::string svg() const;

  Axis x, y;
  std::vector<Series> series;
  // In place of a legend, for series of one point each.
  bool names_beside_dots = false;
};

// An interval of shares from JSON, in percent above `origin`.
Interval percent_interval(const nlohmann::ordered_json& interval, double origin = 0);

// One above the other, over the x axis of the last.
std::string stacked_svg(const std::vector<Chart>& charts);

}  // namespace ringfault::analysis
