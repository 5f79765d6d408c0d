#pragma once

#include <gmock/gmock.h>

#include "ringfault/link/readers/evidence.hpp"
#include "support/scratch.hpp"

namespace ringfault::readers {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// 2026-03-02 09:00 UTC.
inline constexpr double kMonday = 1772442000;

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

inline Evidence read_files(const NamedTexts& files, const ReadOptions& options = {}) {
  const test::Scratch scratch;
  std::vector<std::filesystem::path> paths;
  paths.reserve(files.size());
  for (const auto& [name, text] : files) paths.emplace_back(scratch.write(name, text));
  return read(paths, options);
}

inline Evidence read_text(const std::string& text, const ReadOptions& options = {}) {
  Evidence evidence = read_files({{"in.txt", text}}, options);
  for (const UnreadFile& file : evidence.unread) ADD_FAILURE() << file.cause;
  return evidence;
}

inline std::string why_unread(const std::string& text) {
  const Evidence evidence = read_files({{"in.txt", text}});
  return evidence.unread.empty() ? "it was read" : evidence.unread.front().cause;
}

inline std::vector<std::string> names_in(const Evidence& evidence) {
  std::vector<std::string> names;
  names.reserve(evidence.ports.size());
  for (const Port& port : evidence.ports) names.push_back(port.name);
  return names;
}

// Its increase and its seconds; -1 for what is unknown.
inline std::pair<double, double> gain_of(const Count& count) {
  if (!count.growth) return {-1, -1};
  return {count.growth->increase, count.growth->seconds.value_or(-1)};
}

inline std::pair<double, double> gain(double increase, double seconds) {
  return {increase, seconds};
}

}  // namespace ringfault::readers
