#pragma once

#include <gmock/gmock.h>

#include <functional>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/link/doctor/doctor.hpp"

namespace ringfault::test {

// Evidence made by hand, and what the doctor says of it.
class Clinic : public ::testing::Test {
 protected:
  using Counter = readers::Counter;
  using Verdict = doctor::Verdict;
  using OfTime = std::function<double(double)>;

  static readers::Series once(double value) {
    readers::Series series(readers::Clock::none, std::make_shared<readers::Series::Times>());
    series.add(std::nan(""), value);
    return series;
  }
  static readers::Count total(double value) { return readers::Count::of(once(value), "counter"); }

  readers::Series gauge(const OfTime& value) const {
    readers::Series series(readers::Clock::utc, std::make_shared<readers::Series::Times>());
    for (int i = 0; i <= samples_; ++i) series.add(i * every_, value(i * every_));
    return series;
  }
  // Each interval has the rate of its middle.
  readers::Count rising(const OfTime& per_second, double sum = 0) const {
    const auto count = [&](double time) {
      return sum += time > 0 ? std::round(every_ * per_second(time - every_ / 2)) : 0;
    };
    return readers::Count::of(gauge(count), "counter");
  }
  static OfTime steady(double value) {
    return [value](double) { return value; };
  }

  readers::Port& port(std::size_t index = 0) {
    while (evidence_.ports.size() <= index)
      evidence_.ports.push_back({.name = "p" + std::to_string(evidence_.ports.size())});
    return evidence_.ports[index];
  }

  readers::Run& add_run(const OfTime& step_seconds, const std::string& name = "job") {
    readers::Run& run = evidence_.runs.emplace_back(readers::Run{name, readers::Clock::utc});
    for (double now = 0; now < samples_ * every_;) {
      const double seconds = step_seconds(now);
      now += seconds;
      run.steps.push_back({.step = std::ssize(run.steps) + 1, .seconds = seconds, .end_time = now});
    }
    return run;
  }

  // Returns the first port's verdict.
  Verdict diagnose(const std::string& toml = "") {
    Document document = Document::parse(toml);
    settings_ = doctor::Settings::read(document.root());
    document.refuse_unknown_keys();
    diagnosis_ = doctor::diagnose(evidence_, settings_, context_);
    return diagnosis_.ports.empty() ? Verdict::unknown : diagnosis_.ports.front().verdict;
  }

  std::string reasons(std::size_t index = 0) const {
    std::string text;
    for (const doctor::Finding& finding : diagnosis_.ports.at(index).findings)
      text += finding.text + "\n";
    return text;
  }

  int samples_ = 360;
  double every_ = 10;
  readers::Evidence evidence_;
  doctor::Context context_;
  doctor::Settings settings_{};
  doctor::Diagnosis diagnosis_;
};

}  // namespace ringfault::test
