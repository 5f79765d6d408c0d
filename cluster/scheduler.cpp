#include "ringfault/cluster/scheduler.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "ringfault/core/text.hpp"

namespace ringfault::cluster {

constexpr std::array<SchedulerKind, 5> kSchedulers{{
    {.name = "kubernetes", .make = make_kubernetes},
    {.name = "hyperpod-eks", .make = make_hyperpod_eks, .replaces = true},
    {.name = "hyperpod-api", .make = make_hyperpod_api, .replaces = true, .needs_cluster = true},
    {.name = "slurm", .make = make_slurm},
    {.name = "hyperpod-slurm", .make = make_hyperpod_slurm, .replaces = true},
}};

const SchedulerKind* find_scheduler(std::string_view name) {
  for (const SchedulerKind& kind : kSchedulers) {
    if (lowercase(name) == kind.name) return &kind;
  }
  return nullptr;
}

std::vector<std::string> scheduler_names() {
  std::vector<std::string> names;
  names.reserve(kSchedulers.size());
  for (const SchedulerKind& kind : kSchedulers) names.emplace_back(kind.name);
  return names;
}

bool is_node_name(std::string_view text) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '.' || letter == '_';
  };
  // To scontrol, ALL is every node.
  return !text.empty() && text.size() <= 253 && std::ranges::all_of(text, fits) &&
         std::isalnum(static_cast<unsigned char>(text.front())) != 0 && lowercase(text) != "all";
}

std::string for_node(std::string text, const std::string& name) {
  constexpr std::string_view kMark = "{node}";
  for (std::size_t at = 0; (at = text.find(kMark, at)) != std::string::npos; at += name.size()) {
    text.replace(at, kMark.size(), name);
  }
  return text;
}

}  // namespace ringfault::cluster
