#include "ringfault/inject/site.hpp"

#include <algorithm>

#include "ringfault/core/error.hpp"

namespace ringfault {

std::span<const SiteTraits> all_sites() {
  using enum SiteTraits::Tensors;
  using enum SiteTraits::Reached;
  static const std::vector<SiteTraits> rows{
      {Site::activation, "activation", modules, in_pass, "the output of {tensors}"},
      {Site::backward, "backward", modules, in_pass, "the input gradient of {tensors}"},
      {Site::gradient, "gradient", parameters, in_pass, "the gradient of {tensors}", "its pass"},
      {Site::reduced, "reduced", parameters, in_step, "the reduced gradient of {tensors}",
       "the all-reduce"},
      {Site::weight, "weight", parameters, in_step},
      {Site::optimizer, "optimizer", parameters, in_step, "the optimizer's {state} of {tensors}"},
      {Site::link, "link", parameters, outside_work, "the gradient of {tensors}"},
      {Site::checkpoint, "checkpoint", parameters, outside_work, "the saved copy of {tensors}"},
      {Site::bucket, "bucket", parameters, in_step, "what the all-reduce reads of {tensors}"},
      {Site::clip, "clip", none, in_step, "", "the clipping"},
      {Site::rows, "rows", none, in_step, "", "the choice of the token table's rows"},
      {Site::update, "update", parameters, in_step, "the new weights of {tensors}", "the update"},
      {Site::teardown, "teardown", none, in_step, "", "the teardown"},
      {Site::unit, "unit", modules, in_pass, "its tiles of {tensors}"},
      {Site::saved, "saved", modules, in_pass, "the saved input of {tensors}"},
      {Site::nonlinear, "nonlinear", modules, in_pass, "the output of {tensors}"},
      {Site::data, "data", none, in_pass, "", "its micro-batch"},
  };
  return rows;
}

std::vector<std::string> site_names() {
  std::vector<std::string> names;
  for (const SiteTraits& row : all_sites()) names.push_back(row.name);
  return names;
}

const SiteTraits& traits_of(Site site) {
  const std::span<const SiteTraits> rows = all_sites();
  const auto row = std::ranges::find(rows, site, &SiteTraits::site);
  invariant(row != rows.end(), "every site has a row");
  return *row;
}

Site read_site(const Table& fault) {
  return fault.row("site", "gradient", all_sites()).site;
}

}  // namespace ringfault
