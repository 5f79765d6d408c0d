#include "ringfault/sim/link_stalls.hpp"

#include <cmath>

#include "ringfault/net/link/retransmission.hpp"

namespace ringfault::sim {
namespace {

// A chunk's bytes on the line. A loss that starts up to `reach` before them takes some too.
struct ChunkStream {
  ChunkStream(const Traffic& traffic, const Degradation::Errors& errors, link::Line line)
      : frames(line.frames_of(std::llround(std::ceil(traffic.chunk_bytes)))),
        frame_bytes(static_cast<double>(line.frame_bytes())),
        bytes(traffic.chunk_bytes + static_cast<double>(frames * link::kFrameOverhead)),
        reach(errors.loss_bytes) {}

  double start_of(std::int64_t frame) const {
    return std::min(bytes, frame_bytes * static_cast<double>(frame));
  }
  double exposed_bytes() const { return bytes + reach; }

  // For a loss that starts this far into the bytes that the frames expose.
  std::optional<link::Frames> lost(link::Frames sent, double distance) const {
    const double end = start_of(sent.first) + distance;
    if (end - reach >= start_of(sent.end)) return std::nullopt;
    return link::Frames{
        std::max(sent.first, static_cast<std::int64_t>((end - reach) / frame_bytes)),
        std::min(sent.end, static_cast<std::int64_t>(end / frame_bytes) + 1)};
  }

  std::int64_t frames;
  double frame_bytes, bytes, reach;
};

}  // namespace

void draw_losses(const Traffic& traffic, const Degradation::Errors& errors,
                 const link::Network& network, RandomSequence& random, LinkTally& tally,
                 std::vector<Stall>& stalls) {
  if (errors.losses_per_byte == 0) return;
  const ChunkStream chunk(traffic, errors, network.line);
  const auto next_distance = [&] { return random.exponential() / errors.losses_per_byte; };
  const auto is_struck = [&](std::int64_t frame) {
    return next_distance() < chunk.start_of(frame + 1) - chunk.start_of(frame);
  };
  for (std::int64_t step = 0;; ++step) {
    const double distance = next_distance();
    const double skipped = std::floor(distance / chunk.exposed_bytes());
    if (skipped >= static_cast<double>(traffic.ring_steps - step)) return;
    step += static_cast<std::int64_t>(skipped);
    std::optional<double> first = std::max(0.0, distance - skipped * chunk.exposed_bytes());
    const auto transmit = [&](link::Frames frames, bool resent) {
      // A pass that goes on behind a gap starts with a frame that is known to have arrived.
      if (!first && !resent && ++frames.first == frames.end) return std::optional<link::Frames>();
      auto lost = chunk.lost(frames, first ? *first : next_distance() + (resent ? 0 : chunk.reach));
      first.reset();
      if (!lost) return lost;
      // The frames that follow may be lost too, and then no NAK comes between.
      for (++tally.losses; lost->end < frames.end && is_struck(lost->end); ++tally.losses)
        ++lost->end;
      return lost;
    };
    const bool followed = traffic.pipelined && step + 1 < traffic.ring_steps;
    stalls.push_back(
        {traffic.hop, step,
         link::deliver(chunk.frames, network, transmit, tally.counters, followed).count()});
  }
}

ExpectedLosses expect_losses(const Traffic& traffic, const Degradation::Errors& errors,
                             const link::Network& network) {
  const ChunkStream chunk(traffic, errors, network.line);
  const auto chance = [&](double bytes) {
    return -std::expm1(-errors.losses_per_byte * (bytes + chunk.reach));
  };
  const auto steps = static_cast<double>(traffic.ring_steps);
  const double frame_loss = chance(std::min(chunk.frame_bytes, chunk.bytes));
  // A frame is sent again until it arrives, and takes a run of lost ones with it each time.
  const double tries =
      std::min(1 / (1 - frame_loss), static_cast<double>(network.retransmission.retries + 1));
  const double losses =
      std::min(errors.losses_per_byte * chunk.exposed_bytes(), static_cast<double>(chunk.frames)) *
      tries;
  const double tail =
      chance(chunk.bytes - chunk.start_of(chunk.frames - 1)) / (traffic.pipelined ? steps : 1);
  return {steps * chance(chunk.bytes), steps * losses,
          steps * (tail + (network.retransmission.selective ? 0 : losses * frame_loss))};
}

void add_periodic_stalls(const Traffic& traffic, const DegradedLink& link, Window window,
                         LinkTally& tally, std::vector<Stall>& stalls) {
  const Duration length = link.degradation->stall;
  const Duration every = link.degradation->every;
  // Links do not stall in time with each other.
  const double offset = link.stream(Purpose::link_episodes).uniform({.index = 1});
  const auto first = static_cast<std::int64_t>(std::floor(window.start / every - offset));
  for (std::int64_t number = first;; ++number) {
    const Duration time = every * (static_cast<double>(number) + offset);
    if (time > window.end) return;
    const Duration left = length - std::max(Duration(0), window.start - time);
    if (time <= window.idle_since || number < 0 || left <= Duration(0)) continue;
    const double share = std::max(0.0, (time - window.start) / (window.end - window.start));
    const auto step = static_cast<std::int64_t>(share * static_cast<double>(traffic.ring_steps));
    stalls.push_back({traffic.hop, std::min(step, traffic.ring_steps - 1), left.count()});
    tally.counters.stall_seconds += left.count();
  }
}

}  // namespace ringfault::sim
