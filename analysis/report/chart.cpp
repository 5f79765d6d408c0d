#include "ringfault/analysis/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ringfault/analysis/report/html.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

constexpr double kLeft = 70, kRight = 700, kTop = 12, kBottom = 310;
constexpr double kPanelHeight = 160, kPanelGap = 26;
constexpr std::array kColours{"#0b5cad", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
                              "#7b3294", "#1c2430", "#8c6d31", "#999999", "#b2182b"};

// Maps values to pixels, between round ends.
class Scale {
 public:
  Scale(const Chart::Axis& axis, std::vector<double> values, double from, double to)
      : logarithmic_(axis.logarithmic), from_(from), to_(to) {
    values.insert(values.end(), axis.includes.begin(), axis.includes.end());
    std::erase_if(values, [this](double value) { return !shows(value); });
    if (values.empty()) values = {1};
    low_ = stretched(std::ranges::min(values));
    high_ = stretched(std::ranges::max(values));
    if (high_ - low_ <= 1e-9 * std::abs(high_))
      high_ = low_ + (low_ == 0 ? 1 : std::abs(low_) / 10);
    const double rough = std::max((high_ - low_) / 6, logarithmic_ ? 1.0 : 0.0);
    step_ = std::pow(10, std::floor(std::log10(rough)));
    step_ *= rough <= step_ ? 1 : (rough <= 2 * step_ ? 2 : (rough <= 5 * step_ ? 5 : 10));
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  bool shows(double value) const { return std::abs(value) < 1e300 && (!logarithmic_ || value > 0); }
  double operator()(double value) const {
    return from_ + (to_ - from_) * (stretched(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= std::lround((high_ - low_) / step_); ++i) {
      const double at = (std::round(low_ / step_) + i) * step_ + 0.0;
      values.push_back(logarithmic_ ? std::pow(10, at) : at);
    }
    return values;
  }

 private:
  double stretched(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double from_, to_;
  double low_ = 0, high_ = 1, step_ = 1;
};

std::string segment(double x1, double y1, double x2, double y2, std::string_view attributes) {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" {}/>)", x1, y1, x2,
                     y2, attributes);
}

std::string label(double x, double y, const char* anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escaped(text));
}

struct Panel {
  double top, bottom;
  // Only the lowest of a stack has its x axis labelled.
  bool labelled;
};

// Adds a value, and the ends of its error bar.
void include(std::vector<double>& values, double value, Interval bar) {
  values.push_back(value);
  if (bar.low < bar.high) values.insert(values.end(), {bar.low, bar.high});
}

std::string error_bars(const Chart::Point& point, const char* colour, const Scale& across,
                       const Scale& up) {
  const std::string style = fmt::format(R"(class="bar" stroke="{}" stroke-width="1.5")", colour);
  const auto fits = [](const Scale& scale, Interval bar) {
    return bar.low < bar.high && scale.shows(bar.low) && scale.shows(bar.high);
  };
  const double x = across(point.x), y = up(point.y);
  std::string bars;
  if (fits(across, point.across))
    bars += segment(across(point.across.low), y, across(point.across.high), y, style);
  if (fits(up, point.up)) bars += segment(x, up(point.up.low), x, up(point.up.high), style);
  return bars;
}

std::string marks_of(const Chart::Series& series, int place, const char* colour,
                     const Scale& across, const Scale& up, Panel panel) {
  std::string marks;
  std::string path;
  const auto end_line = [&] {
    marks += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="{}"/>)",
                         std::exchange(path, ""), colour, series.points.size() > 200 ? 1.25 : 2);
  };
  const std::string dashed =
      fmt::format(R"(stroke="{}" stroke-width="2" stroke-dasharray="5 4")", colour);
  for (const Chart::Point& point : series.points) {
    const double x = point.x, y = point.y;
    if (series.style == SeriesStyle::level) {
      if (up.shows(y)) marks += segment(kLeft, up(y), kRight, up(y), dashed);
      continue;
    }
    if (!across.shows(x)) continue;
    if (series.style == SeriesStyle::upright) {
      // Two series at one x have their dashes in each other's gaps.
      marks += segment(across(x), panel.top + 4.5 * (place % 2), across(x), panel.bottom, dashed);
    } else if (series.style == SeriesStyle::ring) {
      if (!up.shows(y)) continue;
      marks += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="8" fill="none" stroke="{}" stroke-width="2"/>)",
          across(x), up(y), colour);
    } else if (series.broken_at_gaps && !up.shows(y)) {
      if (!path.empty()) end_line();
    } else if (up.shows(y)) {
      marks += error_bars(point, colour, across, up);
      if (series.style != SeriesStyle::dots)
        path += fmt::format("{:.1f},{:.1f} ", across(x), up(y));
      if (series.style == SeriesStyle::line && series.points.size() > 1) continue;
      marks += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}: {:.4g}, {:.4g}</title></circle>)",
          across(x), up(y), series.style == SeriesStyle::dots && series.points.size() == 1 ? 6 : 3,
          colour, escaped(series.name), x, y);
    }
  }
  end_line();
  return marks;
}

// Each name goes to the first place beside its dot at which it hides no dot and no other name.
std::string names_beside_dots(const Chart& chart, const Scale& across, const Scale& up) {
  struct Box {
    double left, right, baseline;
  };
  constexpr double kLetterWidth = 7, kLineHeight = 14;
  std::vector<Box> taken;
  for (const Chart::Series& series : chart.series) {
    for (const Chart::Point& point : series.points)
      taken.push_back({across(point.x) - 6, across(point.x) + 6, up(point.y) + 4});
  }
  const auto is_free = [&](const Box& box) {
    return box.left > kLeft && std::ranges::none_of(taken, [&](const Box& other) {
             return box.left < other.right && other.left < box.right &&
                    std::abs(box.baseline - other.baseline) < kLineHeight;
           });
  };
  std::string names;
  for (const Chart::Series& series : chart.series) {
    if (series.points.empty()) continue;
    const double x = across(series.points[0].x), y = up(series.points[0].y);
    const double width = kLetterWidth * static_cast<double>(series.name.size());
    std::vector<Box> places;
    for (const double down : {-6, 19, 34, 49}) {
      places.push_back({x + 8, x + 8 + width, y + down});
      places.push_back({x - 8 - width, x - 8, y + down});
    }
    const auto free = std::ranges::find_if(places, is_free);
    const Box box = taken.emplace_back(free != places.end() ? *free : places.front());
    names += box.left > x ? label(box.left, box.baseline, "start", series.name)
                          : label(box.right, box.baseline, "end", series.name);
  }
  return names;
}

// Returns how far down its legend reaches.
double draw(const Chart& chart, const Scale& across, Panel panel, std::string& body) {
  std::vector<double> ys;
  for (const Chart::Series& one : chart.series) {
    if (one.style == SeriesStyle::upright) continue;
    for (const Chart::Point& point : one.points) include(ys, point.y, point.up);
  }
  const Scale up(chart.y, ys, panel.bottom, panel.top);
  for (const double tick : across.ticks()) {
    body += segment(across(tick), panel.top, across(tick), panel.bottom, R"(stroke="#e3e7ec")");
    if (panel.labelled)
      body += label(across(tick), panel.bottom + 18, "middle", fmt::format("{:g}", tick));
  }
  for (const double tick : up.ticks()) {
    body += segment(kLeft, up(tick), kRight, up(tick), R"(stroke="#e3e7ec")") +
            label(kLeft - 8, up(tick) + 4, "end", fmt::format("{:.5g}", tick));
  }
  if (panel.labelled)
    body += label((kLeft + kRight) / 2, panel.bottom + 42, "middle", chart.x.title);
  body += R"svg(<g transform="rotate(-90)">)svg" +
          label(-(panel.top + panel.bottom) / 2, 14, "middle", chart.y.title) + "</g>";
  double legend = panel.top;
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    const Chart::Series& series = chart.series[i];
    const char* colour = kColours[(series.colour < 0 ? i : series.colour) % kColours.size()];
    body += marks_of(series, static_cast<int>(i), colour, across, up, panel) + "\n";
    if (series.name.empty() || series.points.empty() || chart.names_beside_dots) continue;
    legend += 20;
    body += segment(kRight + 24, legend - 4, kRight + 42, legend - 4,
                    fmt::format(R"(stroke="{}" stroke-width="4")", colour));
    body += label(kRight + 48, legend, "start", series.name + series.remark);
  }
  if (chart.names_beside_dots) body += names_beside_dots(chart, across, up);
  return legend;
}

}  // namespace

Interval percent_interval(const nlohmann::ordered_json& interval, double origin) {
  if (interval.is_null()) return {};
  return {100 * (interval.at(0).get<double>() - origin),
          100 * (interval.at(1).get<double>() - origin)};
}

std::string Chart::svg() const {
  return stacked_svg({*this});
}

std::string stacked_svg(const std::vector<Chart>& charts) {
  std::vector<double> xs;
  std::vector<std::string> titles;
  for (const Chart& chart : charts) {
    titles.push_back(chart.y.title);
    for (const Chart::Series& one : chart.series) {
      if (one.style == SeriesStyle::level) continue;
      for (const Chart::Point& point : one.points) include(xs, point.x, point.across);
    }
  }
  const Scale across(charts.back().x, xs, kLeft, kRight);
  const double height = charts.size() == 1 ? kBottom - kTop : kPanelHeight;
  std::string body;
  // A name may stand above the highest dot.
  double top = kTop + (charts.front().names_beside_dots ? 10 : 0), end = 0;
  for (const Chart& chart : charts) {
    const double legend = draw(chart, across, {top, top + height, &chart == &charts.back()}, body);
    end = std::max(top + height + 50, legend + 10);
    top += height + kPanelGap;
  }
  return fmt::format(
      R"(<svg role="img" viewBox="0 0 940 {0:.0f}" width="940" aria-label="{1}">{2}</svg>)", end,
      escaped(listed(titles) + " against " + charts.back().x.title), body);
}

}  // namespace ringfault::analysis
