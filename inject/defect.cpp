#include "ringfault/inject/defect.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

struct DefectRow {
  const char* name;
  std::shared_ptr<const Defect> (*read)(const DefectContext&);
  std::vector<Site> sites;
};

const std::vector<DefectRow>& defect_rows() {
  using enum Site;
  static const std::vector<DefectRow> table{
      {"stale",
       read_stale,
       {activation, backward, saved, nonlinear, gradient, bucket, reduced, update, weight,
        optimizer, checkpoint}},
      {"stale", read_stale_data, {data}},
      {"skip", read_skip, {reduced, clip, rows, update}},
      {"narrow", read_narrow_norm, {clip}},
      {"host", read_on_host, {clip, update}},
      {"scale", read_scaled_norm, {clip}},
      {"reorder", read_reorder, {reduced}},
      {"delay", read_delay, {gradient, reduced, update}},
      {"hold", read_hold, {teardown}},
  };
  return table;
}

}  // namespace

std::shared_ptr<const Defect> read_defect(const DefectContext& context) {
  std::vector<std::string> all = corruption_names();
  std::vector<std::string> here = holds_elements(context.site) ? all : std::vector<std::string>();
  for (const DefectRow& row : defect_rows()) {
    if (std::ranges::count(all, row.name) == 0) all.emplace_back(row.name);
    if (std::ranges::count(row.sites, context.site) > 0) here.emplace_back(row.name);
  }
  const std::string kind = all[context.fault.choice("kind", here.front(), all)];
  for (const DefectRow& row : defect_rows()) {
    if (row.name == kind && std::ranges::count(row.sites, context.site) > 0)
      return row.read(context);
  }
  if (std::ranges::count(here, kind) > 0) return nullptr;
  const auto row = std::ranges::find(defect_rows(), kind, &DefectRow::name);
  if (!holds_elements(context.site) || row == defect_rows().end()) {
    context.fault.fail("kind", fmt::format("the site {} can have {}, and not {}",
                                           name_of(context.site), listed(here, "or"), kind));
  }
  std::vector<std::string> sites;
  for (const Site site : row->sites) sites.push_back(name_of(site));
  context.fault.fail("kind", fmt::format("{} needs the site {}, and not {}", kind,
                                         listed(sites, "or"), name_of(context.site)));
}

}  // namespace ringfault
