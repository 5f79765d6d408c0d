#include "ringfault/link/watch/sampler.hpp"

#include <fmt/core.h>

#include "ringfault/core/subprocess.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::watch {
namespace {

struct Question {
  const char* source;
  // Empty for sysfs.
  CommandLine command;
  bool slow = false;
};

std::vector<Question> questions_for(const LocalPort& port, bool mlxlink) {
  std::vector<Question> questions{{"sysfs"}};
  if (!port.interface.empty()) {
    questions.push_back({"ethtool -S", {"ethtool", "-S", port.interface}});
    questions.push_back({"ethtool --show-fec", {"ethtool", "-I", "--show-fec", port.interface}});
    questions.push_back({"ethtool -m", {"ethtool", "-m", port.interface}, true});
  }
  if (mlxlink && port.rdma_device.starts_with("mlx"))
    questions.push_back(
        {"mlxlink", {"mlxlink", "-d", port.rdma_device, "-p", port.rdma_port, "-c", "-m"}, true});
  return questions;
}

std::vector<Value> values_in(std::string text, std::map<std::string, std::string>& texts) {
  const readers::ReadOptions options;
  readers::Scan scan("", options);
  readers::Source source(readers::Source::Text{std::move(text)});
  scan.surroundings.set_device("port");
  scan_text(source, scan);
  std::vector<Value> values;
  for (const readers::PortBuilder& port : scan.ports) {
    texts.insert(port.texts.begin(), port.texts.end());
    for (const auto& [key, warning] : port.warnings) {
      if (key.first != readers::kAboveLink) texts["port_warning"] = key.first + ": " + warning;
    }
    for (const auto& [key, track] : port.tracks) {
      if (const auto number = track.series.last()) values.push_back({track.meaning, *number});
    }
  }
  return values;
}

}  // namespace

double seconds_since_1970() {
  return Duration(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::vector<PortSample> Sampler::sample(const std::function<void()>& between) {
  std::vector<PortSample> samples;
  std::map<std::string, Memory> kept;
  for (const LocalPort& port : local_ports(options_.sysfs, options_.ports)) {
    between();
    samples.push_back(sample(port, kept[port.name()] = std::move(memories_[port.name()])));
  }
  memories_ = std::move(kept);
  return samples;
}

PortSample Sampler::sample(const LocalPort& port, Memory& memory) {
  PortSample sample{port.name(), seconds_since_1970()};
  std::map<readers::MetricInfo::Subject, Value> best;
  for (const Question& question : questions_for(port, options_.mlxlink)) {
    Answer& answer = memory.answers[question.source];
    if (!question.slow || !answer.since_asked ||
        answer.since_asked->elapsed() >= options_.modules_every) {
      answer.since_asked.emplace();
      answer.values.clear();
      try {
        const Duration deadline(question.slow ? 20 : 5);
        answer.values = values_in(question.command.empty() ? sysfs_lines(options_.sysfs, port)
                                                           : output_of(question.command, deadline),
                                  sample.texts);
        answer.failed = false;
      } catch (const std::runtime_error& error) {
        if (!std::exchange(answer.failed, true))
          warn_(fmt::format("{}: nothing from {}: {}", sample.name, question.source, error.what()));
      }
    }
    sample.sources[question.source] = !answer.failed;
    for (Value& value : answer.values) {
      int& choice = memory.best_choices.try_emplace(value.meaning.subject, value.meaning.choice)
                        .first->second;
      choice = std::min(choice, value.meaning.choice);
      const auto [entry, first] = best.try_emplace(value.meaning.subject, value);
      if (!first && value.meaning.choice < entry->second.meaning.choice) entry->second = value;
      value.fresh = false;
    }
  }
  for (const auto& [subject, value] : best) {
    if (!value.meaning.counts() || value.meaning.choice == memory.best_choices[subject])
      sample.values.push_back(value);
  }
  return sample;
}

}  // namespace ringfault::watch
