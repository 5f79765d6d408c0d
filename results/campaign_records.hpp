#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"

// What a campaign's results file holds. `campaign/` writes it, and `analysis/` reads it.
namespace ringfault {

// One check in one stretch of training.
struct CheckRecord {
  // By step; NaN where it did not run.
  std::vector<double> scores;
  // Steps from the fault to the first alarm that the fault-free run lacks, and to the first such
  // that was not cleared; or -1.
  std::int64_t latency = -1, confirmed_latency = -1;
  std::int64_t alarms = 0;
  // Alarms that blamed only the faulty node, and that blamed another.
  std::int64_t blamed_right = 0, blamed_wrong = 0;
};

// What happened in the step of a fault's first firing.
struct FirstFiring {
  // A firing is silent if every value stays finite, and material if it moves some element by a
  // quarter of its tensor's root mean square.
  bool is_silent_and_material() const { return finite != 0 && shift >= 0.25; }

  // The furthest that an element moved, over that root mean square.
  double shift = 0;
  // 1 if the struck elements, the losses and the gradients all stayed finite.
  std::int64_t finite = 0;
  // 1 if the scenario's checks raised a confirmed alarm, and blamed only the right node.
  std::int64_t detected = 0;
  // Bit i says the same of the compared check i, which runs in that step whatever its interval.
  std::int64_t seen_by = 0;

  template <class Self, class Visit>
  static void for_each_field(Self& self, const Visit& visit) {
    visit("first_shift", self.shift);
    visit("first_finite", self.finite);
    visit("first_detected", self.detected);
    visit("first_seen_by", self.seen_by);
  }
};

// A trial, or a fault-free run on another seed, which has only `number`, `steps` and `checks`.
struct CampaignRecord {
  std::int64_t number = 0;
  // The scores are of this many steps, from `step` on. The rest of theirs is padding.
  Step step = 1, steps = 0;
  // As an inline table of a scenario.
  std::string fault;
  std::string site, kind, tensor, lifetime;
  // -1 if the kind has none; 0 for one element.
  std::int64_t bit = -1, stride = 0;
  std::int64_t rank = 0;
  // Values that it changed.
  std::int64_t changed = 0;
  std::string damage;
  // The most times that a gradient's norm was its peers'; infinite if one was not finite.
  double loudness = 0;
  // Of all ranks' weights at the horizon, and the held-out loss there over the fault-free run's.
  std::string fingerprint;
  double loss_ratio = 1;
  std::vector<CheckRecord> checks;
  // Where it ran, which is no part of its outcome.
  std::string device;
  // Only with `campaign.first_firing`.
  std::optional<FirstFiring> first_firing;

  bool harmed() const { return damage == "harmful" || damage == "fatal"; }
  bool quiet() const { return loudness < 2; }

  // visit(name, field) for each field of the outcome that is one value.
  template <class Self, class Visit>
  static void for_each_field(Self& self, const Visit& visit) {
    visit("number", self.number);
    visit("step", self.step);
    visit("steps", self.steps);
    visit("fault", self.fault);
    visit("site", self.site);
    visit("kind", self.kind);
    visit("tensor", self.tensor);
    visit("lifetime", self.lifetime);
    visit("bit", self.bit);
    visit("stride", self.stride);
    visit("rank", self.rank);
    visit("changed", self.changed);
    visit("damage", self.damage);
    visit("loudness", self.loudness);
    visit("fingerprint", self.fingerprint);
    visit("loss_ratio", self.loss_ratio);
  }

  template <class Check, class Visit>
  static void for_each_field_of(Check& check, const Visit& visit) {
    visit("latency", check.latency);
    visit("confirmed_latency", check.confirmed_latency);
    visit("alarms", check.alarms);
    visit("blamed_right", check.blamed_right);
    visit("blamed_wrong", check.blamed_wrong);
  }
};

std::string encoded(const CampaignRecord& record);
CampaignRecord decoded(std::string_view bytes);
// Of all but where it ran.
std::uint64_t outcome_fingerprint(CampaignRecord record);
// A campaign's digest is the sum of these.
std::uint64_t digest_term(const CampaignRecord& trial);

}  // namespace ringfault
