#pragma once

#include <gmock/gmock.h>

#include <functional>

#include "ringfault/analysis/doctor/doctor.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault::test {

// Evidence made by hand, and what the doctor says of it.
class Clinic : public ::testing::Test {
 protected:
  using Counter = evidence::Counter;
  using Verdict = doctor::Verdict;
  using OfTime = std::function<double(double)>;

  static evidence::Series once(double value) {
    evidence::Series series(evidence::Clock::none, std::make_shared<evidence::Series::Times>());
    series.add(std::nan(""), value);
    return series;
  }
  static evidence::Count total(double value) { return evidence::Count::of(once(value), "counter"); }

  evidence::Series gauge(const OfTime& value) const {
    evidence::Series series(evidence::Clock::utc, std::make_shared<evidence::Series::Times>());
    for (int i = 0; i <= samples_; ++i) series.add(i * every_, value(i * every_));
    return series;
  }
  // Each interval has the rate of its middle.
  evidence::Count rising(const OfTime& per_second, double sum = 0) const {
    const auto count = [&](double time) {
      return sum += time > 0 ? std::round(every_ * per_second(time - every_ / 2)) : 0;
    };
    return evidence::Count::of(gauge(count), "counter");
  }
  static OfTime steady(double value) {
    return [value](double) { return value; };
  }

  evidence::Port& port(std::size_t index = 0) {
    while (evidence_.ports.size() <= index)
      evidence_.ports.push_back({.name = "p" + std::to_string(evidence_.ports.size())});
    return evidence_.ports[index];
  }

  evidence::Run& add_run(const OfTime& step_seconds, const std::string& name = "job") {
    evidence::Run& run = evidence_.runs.emplace_back(evidence::Run{name, evidence::Clock::utc});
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
  evidence::Evidence evidence_;
  doctor::Context context_;
  doctor::Settings settings_{};
  doctor::Diagnosis diagnosis_;
};

}  // namespace ringfault::test
