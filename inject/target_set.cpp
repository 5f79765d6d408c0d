#include "ringfault/inject/target_set.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

constexpr IntegerRange kAnyIndex{-(std::int64_t{1} << 60), std::int64_t{1} << 60};
constexpr std::int64_t kMostBuckets = 10'000;

std::vector<Target> parameters_of(const Target& shared, const Layout& layout) {
  std::vector<Target> targets;
  for (const Parameter& parameter : layout.parameters) {
    Target& target = targets.emplace_back(shared);
    target.name = parameter.name;
    target.tensor = static_cast<int>(targets.size() - 1);
    target.offset = parameter.offset;
    target.size = parameter.count;
  }
  return targets;
}

// In the order in which the ring reduces them.
std::vector<Target> buckets_of(const Table& fault, const Target& shared,
                               const TrainingConfig& config) {
  if (shared.site == Site::checkpoint) fault.fail("tensor", "a checkpoint has no buckets");
  if (config.layout.parameter_count / config.bucket_elements > kMostBuckets)
    fault.fail("tensor", fmt::format("the ring has more than {} buckets", kMostBuckets));
  std::vector<Target> targets;
  for (std::int64_t end = config.layout.parameter_count; end > 0; end -= config.bucket_elements) {
    Target& target = targets.emplace_back(shared);
    target.name = fmt::format("bucket.{}", targets.size() - 1);
    target.size = std::min(config.bucket_elements, end);
    target.offset = end - target.size;
  }
  return targets;
}

std::vector<Target> matching(const Table& fault, const Target& shared,
                             const TrainingConfig& config) {
  const std::string written = fault.text("tensor", "*");
  const std::string pattern = plain_name(written);
  std::vector<Target> targets = pattern.starts_with("bucket.")
                                    ? buckets_of(fault, shared, config)
                                    : parameters_of(shared, config.layout);
  if (pattern == "bucket.last") return {targets.back()};
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const Target& target : targets) names.push_back(target.name);
  std::erase_if(targets, [&](const Target& target) {
    return fnmatch(pattern.c_str(), target.name.c_str(), 0) != 0;
  });
  // The nearest name would be some other bucket.
  if (targets.empty() && pattern.starts_with("bucket.")) {
    fault.fail("tensor", fmt::format("there is no \"{}\"; the ring has {}, from \"bucket.0\" to "
                                     "\"bucket.last\", which is \"{}\"",
                                     written, counted(std::ssize(names), "bucket"), names.back()));
  }
  if (targets.empty()) refuse_tensor(fault, shared.site, names);
  return targets;
}

}  // namespace

bool names_target_set(const Table& fault) {
  const std::string name = fault.has("tensor") ? plain_name(fault.text("tensor", "")) : "";
  return name.find('*') != std::string::npos || name.starts_with("bucket.") || fault.has("above") ||
         (fault.has("index") && fault.integer("index", 0, kAnyIndex) < 0);
}

std::vector<Target> read_target_set(const Table& fault, Site site, const TrainingConfig& config,
                                    RandomStream random, bool whole) {
  Target shared{.site = site};
  shared.read_state(
      fault, {.states = config.optimizer.state_names(), .optimizer = config.optimizer.name()},
      random);
  std::vector<Target> targets = matching(fault, shared, config);
  const std::int64_t index = fault.integer("index", 0, kAnyIndex);
  const std::int64_t stride = fault.integer("stride", 1, {1, kLargestCount});
  const std::optional<std::int64_t> count = read_count(fault, whole);
  for (Target& target : targets) {
    // What lies outside a tensor is left out.
    const std::int64_t first = index < 0 ? target.size + index : index;
    const std::int64_t before = first < 0 ? (stride - 1 - first) / stride : 0;
    const std::int64_t start = first + before * stride;
    const std::int64_t fitting = start < target.size ? (target.size - 1 - start) / stride + 1 : 0;
    target.elements = {start, count ? std::min(fitting, *count - before) : fitting, stride};
  }
  std::erase_if(targets, [](const Target& target) { return target.elements.count <= 0; });
  if (targets.empty()) fault.fail("index", "lies outside every tensor that `tensor` names");
  if (!fault.has("above")) return targets;
  const std::int64_t above = fault.size("above", "0B", {});
  std::erase_if(targets, [&](const Target& target) {
    return target.size * bytes_per_element(target.type) <= above;
  });
  return targets;
}

}  // namespace ringfault
