#include "ringfault/sim/collective_model.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ringfault/sim/double_tree.hpp"

namespace ringfault::sim {
namespace {

constexpr Duration kMicrosecond{1e-6};

// In microseconds, and as a share of the link's rate.
struct AlgorithmCosts {
  double launch, nvlink_hop, network_hop, rate;
};

struct ProtocolCosts {
  Protocol protocol;
  AlgorithmCosts ring, tree;
  // A ring that leaves the node waits this many microseconds in each step for the CPU's proxy.
  double proxy;
  double wire_bytes_per_byte;
  double largest_chunk;
};

// The latencies and rates are those of NCCL 2.28.
constexpr std::array<ProtocolCosts, 3> kProtocolCosts{{
    {Protocol::ll, {6.6, 0.6, 2.7, 0.5}, {6.8, 0.6, 5, 1 / 3.8}, 1, 2, 32 << 10},
    {Protocol::ll128, {14, 1.9, 4, 0.92}, {14, 1.25, 8.5, 120.0 / 128}, 1, 128.0 / 120, 128 << 10},
    {Protocol::simple, {8.4, 3.4, 14, 1}, {8.4, 4, 14, 1}, 3, 1, 512 << 10},
}};

// NCCL holds LL to 20 to 45 GB/s between nodes, and to about 40% of NVLink inside a node.
constexpr double kMostLlBetweenNodes = 25e9, kMostLlOfNvlink = 0.38;

// NCCL corrects its trees at middle sizes by a table. Here the cause is modelled: a rank passes a
// chunk on only when the chunk is whole, and one thread block moves it. Chunks grow with the root
// of the size, and have 64 KiB at 2 MiB.
constexpr double kChunkScale = 2048, kBlockBytesPerSecond = 8e9, kNvlinkShareOfFill = 0.25;

// One collective under one protocol. An all-reduce of S bytes, with N ranks on n nodes of g GPUs,
// has these hops, and sends these bytes over the slower of NVLink and a node's NICs:
//
//          over NVLink   between nodes      bytes
//   ring   2 (N - n)     2 (n - 1)          2 S (N - 1) / N
//   tree   2 (g - 1)     2 ceil(log2(n))    2 S
//
// An all-gather or a reduce-scatter is half of such a ring.
class Candidate {
 public:
  Candidate(const CollectiveModel& model, const ProtocolCosts& costs, CollectiveGroup group)
      : model_(model),
        factors_(group.nodes == 1 ? model.one_node_factors : model.factors),
        costs_(costs),
        group_(group),
        per_node_((group.ranks + group.nodes - 1) / group.nodes),
        rails_(group.nodes == 1 ? 0 : std::max(1, static_cast<int>(std::lround(group.nics)))),
        hop_unit_(kMicrosecond * (costs.protocol == Protocol::ll ? 1 : factors_.bulk_latency)) {}

  CollectivePlan ring(CollectiveKind kind, double bytes) const {
    const int passes = kind == CollectiveKind::all_reduce ? 2 : 1;
    const double step_bytes = kind == CollectiveKind::send ? bytes : bytes / group_.ranks;
    const double inside = std::max(costs_.ring.nvlink_hop, rails_ > 0 ? costs_.proxy : 0);
    const double latency = (group_.ranks - group_.nodes) * inside * factors_.nvlink_latency +
                           (group_.nodes - 1) * costs_.ring.network_hop * factors_.network_latency;
    CollectivePlan plan{.protocol = costs_.protocol, .group = group_, .rails = rails_};
    plan.steps = std::int64_t{passes} * (group_.ranks - 1);
    plan.chunk_bytes = step_bytes * costs_.wire_bytes_per_byte / std::max(1, rails_);
    plan.chunk_time = Duration(step_bytes / rate(costs_.ring.rate));
    plan.hop_latency = hop_unit_ * factors_.ring_latency * latency / (group_.ranks - 1);
    plan.outside = kMicrosecond * factors_.launch * costs_.ring.launch;
    plan.time =
        plan.outside + static_cast<double>(plan.steps) * (plan.hop_latency + plan.chunk_time);
    return plan;
  }

  // Inside a node the tree is a chain. The data goes up to the root and comes down again.
  CollectivePlan tree(double bytes) const {
    const double inside = 2.0 * (per_node_ - 1);
    const double between = 2.0 * DoubleTree(group_.nodes).depth();
    const double chunk = std::min({bytes, std::sqrt(bytes * kChunkScale), costs_.largest_chunk});
    const Duration fill(factors_.tree_fill * (between + kNvlinkShareOfFill * inside) * chunk /
                        (kBlockBytesPerSecond * costs_.tree.rate));
    const double gain = group_.nodes == 2 ? factors_.two_node_gain : 1;
    const Duration transfer(2 * bytes / rate(costs_.tree.rate * factors_.tree_rate * gain));
    const Duration rest = kMicrosecond * factors_.launch * costs_.tree.launch + fill +
                          hop_unit_ * inside * costs_.tree.nvlink_hop * factors_.nvlink_latency;

    CollectivePlan plan{Algorithm::tree, costs_.protocol, {}, group_, rails_};
    plan.hop_latency = hop_unit_ * costs_.tree.network_hop * factors_.network_latency;
    plan.time = rest + between * plan.hop_latency + transfer;
    // The chunks must be so small that the first one reaches the last node within `rest`.
    const double edge_bytes = bytes / 2 / std::max(1, rails_);
    const double chunks = std::ceil(
        std::max({1.0, edge_bytes / costs_.largest_chunk, (between - 1) * (transfer / rest)}));
    plan.steps = static_cast<std::int64_t>(std::min(chunks, 0x1p62));
    plan.chunk_bytes = edge_bytes * costs_.wire_bytes_per_byte / chunks;
    plan.chunk_time = transfer / chunks;
    plan.outside = rest - (between - 1) * plan.chunk_time;
    return plan;
  }

 private:
  // In bytes a second. All the data crosses both the NICs and each GPU's NVLink.
  double rate(double share) const {
    double slowest = std::numeric_limits<double>::infinity();
    if (rails_ > 0) slowest = group_.nics * model_.nic_bytes_per_second;
    if (per_node_ > 1) slowest = std::min(slowest, model_.nvlink_bytes_per_second);
    if (costs_.protocol != Protocol::ll) return slowest * share;
    const double most = rails_ > 0 ? kMostLlBetweenNodes : kMostLlOfNvlink * slowest;
    return std::min(slowest * std::min(share * factors_.ll_rate, 1 / costs_.wire_bytes_per_byte),
                    most * factors_.ll_rate);
  }

  const CollectiveModel& model_;
  const CollectiveFactors& factors_;
  const ProtocolCosts& costs_;
  CollectiveGroup group_;
  int per_node_, rails_;
  // What one of NCCL's microseconds for a hop takes.
  Duration hop_unit_;
};

}  // namespace

std::string_view name_of(CollectiveKind kind) {
  constexpr std::array kNames{"all-reduce", "all-gather", "reduce-scatter", "send"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Algorithm algorithm) {
  return algorithm == Algorithm::ring ? "ring" : "tree";
}

std::string_view name_of(Protocol protocol) {
  constexpr std::array kNames{"LL", "LL128", "Simple"};
  return kNames.at(static_cast<std::size_t>(protocol));
}

CollectiveModel CollectiveModel::a100() {
  return {.nvlink_bytes_per_second = 260e9,
          .nic_bytes_per_second = 24e9,
          .factors = {1.63, 1.45, 1.05, 1.12, 0.96, 0.53, 0.94, 1.20, 1.22},
          .one_node_factors = {0.79, 1.43, 1.00, 2.73, 1.20, 1.29, 0.83, 0.51, 1.40}};
}

CollectiveModel CollectiveModel::h100() {
  return {.nvlink_bytes_per_second = 360e9,
          .nic_bytes_per_second = 42.9e9,
          .factors = {0.95, 2.04, 0.95, 1.31, 1.44, 1.65, 1.00, 1.00, 1.40}};
}

CollectivePlan CollectiveModel::plan(CollectiveKind kind, CollectiveGroup group,
                                     double bytes) const {
  const CollectivePlan ring = plan(kind, group, bytes, Algorithm::ring);
  if (kind != CollectiveKind::all_reduce) return ring;
  const CollectivePlan tree = plan(kind, group, bytes, Algorithm::tree);
  return tree.time < ring.time ? tree : ring;
}

CollectivePlan CollectiveModel::plan(CollectiveKind kind, CollectiveGroup group, double bytes,
                                     Algorithm algorithm) const {
  CollectivePlan best{.group = group};
  if (group.ranks == 1) return best;
  for (const ProtocolCosts& costs : kProtocolCosts) {
    if (kind == CollectiveKind::send && costs.protocol == Protocol::ll128) continue;
    const Candidate candidate(*this, costs, group);
    const CollectivePlan next = algorithm == Algorithm::tree && kind == CollectiveKind::all_reduce
                                    ? candidate.tree(bytes)
                                    : candidate.ring(kind, bytes);
    if (best.steps == 0 || next.time < best.time) best = next;
  }
  return best;
}

}  // namespace ringfault::sim
