#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A place in training where a fault can strike. A site's number seeds the random streams of its
// faults, so it must never change. The order of the numbers means nothing.
enum class Site : std::uint8_t {
  activation = 0,
  backward = 1,
  gradient = 2,
  reduced = 3,
  weight = 4,
  optimizer = 5,
  link = 6,
  checkpoint = 7,
  bucket = 8,
  clip = 9,
  rows = 10,
  update = 11,
  teardown = 12,
  unit = 13,
  saved = 14,
  nonlinear = 15,
  data = 16
};

// One row of the table of sites.
struct SiteTraits {
  // What a fault's `tensor` names. With `none`, a fault strikes a whole operation.
  enum class Tensors : std::uint8_t { modules, parameters, none };
  enum class Reached : std::uint8_t {
    // In each forward and backward pass, audits included.
    in_pass,
    // Once in each step of a rank.
    in_step,
    // Outside the work of the ranks. A fault there has one rank, and no audit repeats it.
    outside_work
  };

  Site site;
  std::string name;
  Tensors tensors;
  Reached reached;
  // How messages name the place of a fault that has tensors, and of a fault that has none. The
  // first is a format with the fields {tensors} and {state}.
  const char* with_tensors = "{tensors}";
  const char* without_tensors = "";
};

// All sites, in the order in which messages and results list them.
std::span<const SiteTraits> all_sites();
std::vector<std::string> site_names();
const SiteTraits& traits_of(Site site);
// Reads a fault's key `site`.
Site read_site(const Table& fault);

inline const std::string& name_of(Site site) {
  return traits_of(site).name;
}
inline bool holds_elements(Site site) {
  return traits_of(site).tensors != SiteTraits::Tensors::none;
}
inline bool names_a_module(Site site) {
  return traits_of(site).tensors == SiteTraits::Tensors::modules;
}
inline bool is_in_pass(Site site) {
  return traits_of(site).reached == SiteTraits::Reached::in_pass;
}
inline bool is_outside_work(Site site) {
  return traits_of(site).reached == SiteTraits::Reached::outside_work;
}

}  // namespace ringfault
