#include "ringfault/net/ring.hpp"

#include <algorithm>

namespace ringfault {

Ring::Ring(Transport& transport, int ranks, std::int64_t bucket_elements)
    : transport_(transport), bucket_elements_(bucket_elements), messages_(ranks) {}

void Ring::average(std::span<const RingMember> members) {
  invariant(members.size() == messages_.size(), "the ring has one member per rank");
  transport_.all_reduce(members, bucket_elements_, [&] { run_buckets(members); });
}

void Ring::run_buckets(std::span<const RingMember> members) {
  const auto ranks = static_cast<int>(members.size());
  for (std::int64_t end = members.front().values.count; end > 0; end -= bucket_elements_) {
    const std::int64_t count = std::min(bucket_elements_, end);
    for (const RingPhase phase : {RingPhase::reduce, RingPhase::gather}) {
      for (int step = 0; step < ranks - 1; ++step) {
        ring_step(members, {end - count, count}, phase, step);
      }
    }
  }
}

void Ring::ring_step(std::span<const RingMember> members, Bucket bucket, RingPhase phase,
                     int step) {
  const auto ranks = static_cast<int>(members.size());
  const bool reducing = phase == RingPhase::reduce;
  // The chunk that `sender` passes on, as a part of the values of `holder`.
  const auto chunk = [&](Rank sender, const RingMember& holder) {
    const std::int64_t index = (sender - step + (reducing ? 0 : 1) + ranks) % ranks;
    const std::int64_t first = bucket.count * index / ranks;
    return holder.values.slice(bucket.first + first, bucket.count * (index + 1) / ranks - first);
  };
  for (Rank sender = 0; sender < ranks; ++sender) {
    const RingMember& from = members[sender];
    const RingMember& to = members[(sender + 1) % ranks];
    const Tensor sent = chunk(sender, from);
    const Tensor landing = reducing ? to.inbox.slice(0, sent.count) : chunk(sender, to);
    messages_[sender] = {
        sender, phase, {from.gpu, from.device, sent}, {to.gpu, to.device, landing}};
  }
  const float scale = step == ranks - 2 ? 1.0F / static_cast<float>(ranks) : 1.0F;
  transport_.exchange(messages_, [&](Rank sender) {
    const Endpoint& arrival = messages_[sender].to;
    if (!reducing || arrival.tensor.empty()) return;
    arrival.device->run(
        op::Accumulate{chunk(sender, members[(sender + 1) % ranks]), arrival.tensor, scale});
  });
}

}  // namespace ringfault
