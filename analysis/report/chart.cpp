#include "ringfault/analysis/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ringfault/analysis/report/html.hpp"

namespace ringfault::analysis {
namespace {

constexpr double kLeft = 70, kRight = 700, kTop = 12, kBottom = 310;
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

std::string marks_of(const Chart::Series& series, const char* colour, const Scale& across,
                     const Scale& up) {
  std::string marks;
  std::string path;
  for (const auto [x, y] : series.points) {
    if (!across.shows(x)) continue;
    if (series.style == SeriesStyle::upright) {
      marks +=
          segment(across(x), kTop, across(x), kBottom,
                  fmt::format(R"(stroke="{}" stroke-width="2" stroke-dasharray="5 4")", colour));
    } else if (up.shows(y)) {
      if (series.style != SeriesStyle::dots)
        path += fmt::format("{:.1f},{:.1f} ", across(x), up(y));
      if (series.style == SeriesStyle::line && series.points.size() > 1) continue;
      marks += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}: {:.4g}, {:.4g}</title></circle>)",
          across(x), up(y), series.style == SeriesStyle::dots ? 6 : 3, colour, escaped(series.name),
          x, y);
    }
  }
  return marks + fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)",
                             path, colour);
}

}  // namespace

std::string Chart::svg() const {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const Series& one : series) {
    for (const Point& point : one.points) {
      xs.push_back(point.x);
      if (one.style != SeriesStyle::upright) ys.push_back(point.y);
    }
  }
  const Scale across(x, xs, kLeft, kRight);
  const Scale up(y, ys, kBottom, kTop);
  std::string body;
  for (const double tick : across.ticks()) {
    body += segment(across(tick), kTop, across(tick), kBottom, R"(stroke="#e3e7ec")") +
            label(across(tick), kBottom + 18, "middle", fmt::format("{:g}", tick));
  }
  for (const double tick : up.ticks()) {
    body += segment(kLeft, up(tick), kRight, up(tick), R"(stroke="#e3e7ec")") +
            label(kLeft - 8, up(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  body += label((kLeft + kRight) / 2, kBottom + 42, "middle", x.title);
  body += R"svg(<g transform="rotate(-90)">)svg" +
          label(-(kTop + kBottom) / 2, 14, "middle", y.title) + "</g>";
  double legend = kTop;
  for (std::size_t i = 0; i < series.size(); ++i) {
    const char* colour = kColours[(series[i].colour < 0 ? i : series[i].colour) % kColours.size()];
    body += marks_of(series[i], colour, across, up) + "\n";
    if (series[i].name.empty() || series[i].points.empty()) continue;
    legend += 20;
    body += segment(kRight + 24, legend - 4, kRight + 42, legend - 4,
                    fmt::format(R"(stroke="{}" stroke-width="4")", colour));
    body += label(kRight + 48, legend, "start", series[i].name);
  }
  return fmt::format(
      R"(<svg role="img" viewBox="0 0 940 {0:.0f}" width="940" aria-label="{1}">{2}</svg>)",
      std::max(kBottom + 50, legend + 10), escaped(y.title + " against " + x.title), body);
}

}  // namespace ringfault::analysis
