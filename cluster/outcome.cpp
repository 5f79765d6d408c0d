#include "ringfault/cluster/outcome.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ringfault::cluster {

const char* name_of(Action action) {
  constexpr std::array kNames{"cordon", "replace", "uncordon", "admit", "status"};
  return kNames.at(static_cast<std::size_t>(action));
}

const char* name_of(Result result) {
  constexpr std::array kNames{"started",    "dry_run", "done",   "already",
                              "unresolved", "refused", "failed", "failed_selftest"};
  return kNames.at(static_cast<std::size_t>(result));
}

bool Outcome::succeeded() const {
  return result == Result::dry_run || result == Result::done || result == Result::already;
}

void Outcome::close(Result end, std::string why) {
  result = end;
  if (!why.empty()) detail = std::move(why);
}

std::string Outcome::summary() const {
  std::string who = node.name.empty() ? target.label : node.name;
  if (who != target.label) who += fmt::format(" ({})", target.label);
  std::string end = result == Result::already ? "nothing to do" : name_of(result);
  std::ranges::replace(end, '_', ' ');
  return fmt::format("{} {}: {}{}{}", name_of(action), who, end, detail.empty() ? "" : ": ",
                     detail);
}

Json Outcome::to_json() const {
  return {{"action", name_of(action)},
          {"target", target.label},
          {"node", text_or_null(node.name)},
          {"instance_id", text_or_null(node.instance_id)},
          {"result", name_of(result)},
          {"detail", text_or_null(detail)},
          {"commands", commands},
          {"untouched", untouched},
          {"may_yet_happen", may_yet_happen},
          {"reason", text_or_null(target.reason)},
          {"evidence", target.evidence}};
}

}  // namespace ringfault::cluster
