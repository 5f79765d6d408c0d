#include "ringfault/cli/print/fault_words.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/step_counter.hpp"

namespace ringfault::cli {
namespace {

std::string tensors_of(const Fault& fault) {
  const std::span<const Target> targets = fault.targets();
  if (targets.size() == 1) return targets.front().name;
  if (fault.unit) return counted(std::ssize(targets), "product");
  return counted(std::ssize(targets),
                 fault.target.name.starts_with("bucket.") ? "bucket" : "tensor");
}

std::string place_of(const Fault& fault) {
  const SiteTraits& site = traits_of(fault.target.site);
  if (fault.targets().empty()) return site.without_tensors;
  if (is_step_counter(fault.target)) return fmt::format("the {}'s count of steps", site.name);
  std::string place =
      fmt::format(fmt::runtime(site.with_tensors), fmt::arg("tensors", tensors_of(fault)),
                  fmt::arg("state", fault.target.state_name));
  if (!fault.link) return place;
  return fmt::format("{} {} in the {} phase", place,
                     fault.link->layer == LinkFault::Layer::wire ? "on the wire" : "in a switch",
                     fault.link->phase == RingPhase::gather ? "gather" : "reduce");
}

std::string culprit_of(std::span<const Fault> entry, const Injection& first) {
  const Fault& fault = entry.front();
  if (fault.target.site == Site::checkpoint)
    return fault.defect || is_step_counter(fault.target) ? "the writer" : "the disk";
  if (fault.defect && fault.defect->is_collective()) return "the ring";
  if (entry.size() == 1 && fault.unit) {
    return fmt::format("unit {} of rank {} on node {}", fault.unit->number(), fault.rank,
                       first.gpu.node);
  }
  if (entry.size() == 1) return fmt::format("rank {} on node {}", fault.rank, first.gpu.node);
  std::vector<Rank> ranks;
  for (const Fault& other : entry) ranks.push_back(other.rank);
  return "each of " + numbered("rank", ranks);
}

}  // namespace

std::string describe_fault(std::span<const Fault> entry, const Injection& first) {
  const Fault& fault = entry.front();
  return fmt::format(
      "{} {} {} ({}{})", culprit_of(entry, first),
      fault.defect ? fault.defect->action() : fault.corruption->action(), place_of(fault),
      fault.trigger.description(),
      std::array{"", ", software", ", a race"}.at(static_cast<std::size_t>(fault.scope)));
}

std::string describe_change(const Fault& fault, const Injection& first) {
  const ElementChange& change = first.element;
  if (change.index == DefectCall::kNoElement) {
    const char* quantity = fault.defect->quantity();
    return *quantity == '\0' ? ""
                             : fmt::format("{}: {} -> {}", quantity, change.before, change.after);
  }
  const std::string audit =
      first.audit ? fmt::format(", in the audit of rank {}", first.work_of) : "";
  if (fault.unit) {
    const Target& product = fault.target_at(first.target);
    return fmt::format("first element {} of {} ({}): {} -> {}{}", change.index, product.name,
                       name_of(product.roles.front()), change.before, change.after, audit);
  }
  std::int64_t others = -1;
  for (const Target& target : fault.targets()) others += target.elements.count;
  return fmt::format("element {}{}: {} -> {}{}{}", change.index,
                     fault.targets().size() > 1 ? " of " + fault.target_at(first.target).name : "",
                     change.before, change.after,
                     others == 0 ? ""
                                 : fmt::format(", and {} more at stride {}", with_commas(others),
                                               fault.target.elements.stride),
                     audit);
}

}  // namespace ringfault::cli
