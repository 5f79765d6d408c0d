#include "ringfault/net/ring.hpp"

#include <rapidcheck.h>

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// Counts what each link carries.
class CountingTransport final : public Transport {
 public:
  bool hosts(Gpu /*gpu*/) const override { return true; }
  void all_gather(std::span<std::byte> /*rows*/, std::span<const Gpu> /*owners*/) override {}
  void exchange(std::span<const Message> messages, FunctionRef<void(int)> arrived) override {
    ++ring_steps;
    for (const Message& message : messages) {
      EXPECT_EQ(message.to.gpu.node, (message.from.gpu.node + 1) % std::ssize(messages));
      elements += message.from.tensor.count;
    }
    inner_.exchange(messages, arrived);
  }

  int ring_steps = 0;
  std::int64_t elements = 0;

 private:
  ThreadPool pool_{2};
  ThreadTransport inner_{pool_};
};

using RankValues = std::vector<std::vector<float>>;

RankValues averaged(RankValues values, std::int64_t bucket, Transport& transport) {
  const auto ranks = static_cast<int>(values.size());
  const auto backend = cpu::make_backend();
  std::vector<DeviceMemory> memories;
  std::vector<RingMember> members;
  for (Rank rank = 0; rank < ranks; ++rank) {
    DeviceMemory& memory = memories.emplace_back(backend->open({rank, 0}));
    members.push_back({{rank, 0},
                       &memory.device(),
                       memory.allocate(DType::f32, std::ssize(values[rank])),
                       memory.allocate(DType::f32, Ring::inbox_elements(ranks, bucket))});
    memory.device().upload(members.back().values, std::as_bytes(std::span(values[rank])));
  }
  Ring(transport, ranks, bucket).all_reduce(members);
  for (Rank rank = 0; rank < ranks; ++rank) {
    values[rank] = floats_in(*members[rank].device, members[rank].values);
  }
  return values;
}

TEST(Ring, GivesEveryRankTheMeanAtAnySize) {
  EXPECT_TRUE(rc::check([] {
    const int ranks = *rc::gen::element(1, 2, 4, 7);
    const int count = *rc::gen::inRange(0, 200);
    const int bucket = *rc::gen::inRange(1, 250);
    RankValues values(ranks);
    std::vector<float> mean;
    for (int i = 0; i < count; ++i) {
      for (Rank rank = 0; rank < ranks; ++rank)
        values[rank].push_back(static_cast<float>(i << rank));
      mean.push_back(static_cast<float>(i * ((1 << ranks) - 1)) *
                     (1.0F / static_cast<float>(ranks)));
    }
    CountingTransport transport;
    RC_ASSERT(averaged(values, bucket, transport) == RankValues(ranks, mean));
    RC_ASSERT(transport.ring_steps == 2 * (ranks - 1) * ((count + bucket - 1) / bucket));
    RC_ASSERT(transport.elements == 2 * (ranks - 1) * count);
  }));
}

TEST(Ring, AddsChunkCInRingOrderFromRankC) {
  // In floats 1e8 + 1 is 1e8, so the 1 survives only where the large terms meet first.
  const RankValues values{std::vector(4, 1e8F), std::vector(4, -1e8F), std::vector(4, 1.0F),
                          std::vector(4, 0.0F)};
  CountingTransport transport;
  EXPECT_EQ(averaged(values, 4, transport), RankValues(4, {0.25F, 0, 0, 0.25F}));
}

TEST(Placement, ASpareTakesThePlaceInTheRing) {
  Placement placement({.nodes = 3, .gpus_per_node = 8, .spare_nodes = 2});
  EXPECT_EQ(placement.layout().recomputer_of(19, 1), 3);
  EXPECT_EQ(placement.layout().recomputer_of(3, -1), 19);
  EXPECT_EQ(placement.replace(1), 3);
  EXPECT_EQ(placement.gpus()[13], (Gpu{3, 5}));
  EXPECT_EQ(placement.replace(3), 4);
  EXPECT_EQ(placement.spares_left(), 0);
  EXPECT_THAT(placement.nodes_of({23, 8, 9, 0}), testing::ElementsAre(0, 2, 4));
}

}  // namespace
}  // namespace ringfault::test
