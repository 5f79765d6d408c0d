#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringfault::analysis {

enum class SeriesStyle : std::uint8_t { line, dots, both, upright };

struct Chart {
  struct Axis {
    std::string title;
    bool logarithmic = false;
    // The axis reaches at least these.
    std::vector<double> includes;
  };
  struct Point {
    double x, y;
  };
  struct Series {
    std::string name;
    // An upright line stands at each x. Points that an axis cannot show are left out.
    std::vector<Point> points;
    SeriesStyle style = SeriesStyle::line;
    // Series of one number have one colour in every chart; below 0, it is the series' place.
    int colour = -1;
    // A line then ends at a point that cannot be shown.
    bool broken_at_gaps = false;
  };

  std::string svg() const;

  Axis x, y;
  std::vector<Series> series;
};

// One above the other, over the x axis of the last.
std::string stacked_svg(const std::vector<Chart>& charts);

}  // namespace ringfault::analysis
