// How LinkDelays draws the stalls of one group's instances.

#include <algorithm>

#include "ringfault/sim/link_delays.hpp"

namespace ringfault::sim {
namespace {

void add_tally(link::LinkTally& sum, const link::LinkTally& more, std::int64_t times) {
  const auto weight = static_cast<double>(times);
  sum.counters.add_sent(more.counters, weight);
  sum.counters.add_received(more.counters, weight);
  sum.losses += weight * more.losses;
}

}  // namespace

// A step has under 2^19 transfers, and at most 16 rounds. The groups on one NIC draw apart.
RandomSequence LinkDelays::random_for(const TimedPattern::Crossing& crossing, Step step,
                                      const Delay& place) const {
  return {config_.links[crossing.link].stream(Purpose::link_errors, crossing.share), step,
          crossing.hop, place.round * std::ssize(config_.transfers) + place.transfer};
}

// The instances are drawn as one long run of chunks. That cannot be done if the last chunk of each
// differs from the others.
void LinkDelays::draw_losses(const TimedPattern::Group& group,
                             const TimedPattern::Crossing& crossing, Step step,
                             std::int64_t instances, RandomSequence& random,
                             link::LinkTally& tally) {
  const DegradedLink& link = config_.links[crossing.link];
  const Duration clean_step = clock_.clean_step();
  if (!link.is_bad(step, clean_step)) return;
  const link::LossRate* errors =
      link.degradation->errors_at(clean_step * static_cast<double>(step - 1), clean_step);
  if (errors == nullptr) return;
  const std::int64_t chunks = group.traffic.chunks,
                     at_once = group.traffic.pipelined ? 1 : instances;
  link::Traffic traffic = group.traffic;
  traffic.chunks *= at_once;
  for (std::int64_t first = 0; first < instances; first += at_once) {
    link::draw_losses(traffic, *errors, config_.topology.network(), random, tally,
                      [&](std::int64_t chunk, Duration stall) {
                        const std::int64_t later = chunk < chunks ? 0 : chunk / chunks;
                        drawn_.push_back({first + later,
                                          part_of_[crossing.link],
                                          {crossing.hop, chunk - later * chunks, stall.count()}});
                      });
  }
}

void LinkDelays::draw_stops(const TimedPattern::Group& group,
                            const TimedPattern::Crossing& crossing, const Delay& place,
                            link::LinkTally& tally) {
  const std::int64_t chunks = group.traffic.chunks;
  for (const Stop& stop :
       std::ranges::equal_range(stops_[crossing.link], place.transfer, {}, &Stop::transfer)) {
    // A stop strikes only the first all-reduce of a busy step.
    if (place.round > 0 || stop.stage != place.stage) continue;
    const auto chunk = static_cast<std::int64_t>(stop.share * static_cast<double>(chunks));
    const Duration stall = delay_by(stop, config_.links[crossing.link],
                                    config_.topology.network().retransmission, tally.counters);
    drawn_.push_back({stop.instance,
                      part_of_[crossing.link],
                      {crossing.hop, std::min(chunk, chunks - 1), stall.count()}});
  }
}

void LinkDelays::draw_all(TimedPattern& pattern, TimedPattern::Group& group, Step step, Delay place,
                          std::span<link::LinkTally> tallies) {
  const std::int64_t instances = clock_.instances(place.transfer, group.rank);
  drawn_.clear();
  for (const TimedPattern::Crossing& crossing : group.crossings) {
    RandomSequence random = random_for(crossing, step, place);
    draw_losses(group, crossing, step, instances, random, tallies[crossing.link]);
    draw_stops(group, crossing, place, tallies[crossing.link]);
  }
  if (instances > 1) std::ranges::stable_sort(drawn_, {}, &Drawn::instance);
  place.instance = Delay::kEveryInstance;
  if (!narrow_.empty()) add(place, time_instance(pattern, group, {}));
  for (std::span<const Drawn> rest = drawn_; !rest.empty();) {
    place.instance = rest.front().instance;
    const auto end = std::ranges::upper_bound(rest, place.instance, {}, &Drawn::instance);
    add(place, time_instance(pattern, group, {rest.begin(), end}));
    rest = {end, rest.end()};
  }
}

// Within a step, all instances of a pattern lose frames with the same odds. So a few are drawn, and
// the others repeat them in turn. One that meets a stop is drawn anew, but its losses are not
// counted again.
void LinkDelays::draw_some(int pattern, TimedPattern::Group& group, Step step,
                           std::span<link::LinkTally> tallies) {
  TimedPattern& timed = timed_.patterns[pattern];
  std::vector<Delay> places;
  std::int64_t instances = 0;
  for (const int transfer : timed_.transfers_with(pattern)) {
    for (Delay place = clock_.place_of(transfer, group.rank);
         place.round < rounds_of(transfer, step); ++place.round) {
      places.push_back(place);
      instances += clock_.instances(transfer, group.rank);
    }
  }
  std::vector<RandomSequence> randoms;
  randoms.reserve(group.crossings.size());
  for (const auto& crossing : group.crossings)
    randoms.push_back(random_for(crossing, step, places.front()));
  const auto draw_one = [&](std::int64_t times_counted) {
    for (std::size_t i = 0; i < randoms.size(); ++i) {
      link::LinkTally tally;
      draw_losses(group, group.crossings[i], step, 1, randoms[i], tally);
      add_tally(tallies[group.crossings[i].link], tally, times_counted);
    }
    return time_instance(timed, group, drawn_);
  };
  find_narrow(group, step);
  const std::int64_t kept = std::min(instances, group.most_drawn);
  std::vector<Timing> timings;
  for (std::int64_t i = 0; i < kept; ++i) {
    drawn_.clear();
    timings.push_back(draw_one((instances - i + kept - 1) / kept));
  }
  std::int64_t turn = 0;
  for (Delay place : places) {
    drawn_.clear();
    for (const auto& crossing : group.crossings)
      draw_stops(group, crossing, place, tallies[crossing.link]);
    std::vector<Drawn> stops = drawn_;
    std::ranges::stable_sort(stops, {}, &Drawn::instance);
    place.instance = Delay::kEveryInstance;
    if (!narrow_.empty()) add(place, time_instance(timed, group, {}));
    const std::int64_t count = clock_.instances(place.transfer, group.rank);
    for (place.instance = 0; place.instance < count; ++place.instance, ++turn) {
      const auto own = std::ranges::equal_range(stops, place.instance, {}, &Drawn::instance);
      drawn_.assign(own.begin(), own.end());
      add(place, own.empty() ? timings[turn % kept] : draw_one(0));
    }
  }
}

}  // namespace ringfault::sim
