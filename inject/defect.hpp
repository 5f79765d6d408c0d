#pragma once

#include <functional>

#include "ringfault/inject/target.hpp"
#include "ringfault/net/ring.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault {

// Captures that many operations of this replica's communicator in a graph, which then stays alive
// for that long into the teardown.
using HoldGraph = std::function<void(Replica&, Rank, std::int64_t operations, Duration)>;

// What one GPU keeps for one defect, from one call of it to the next.
struct DefectState {
  std::vector<std::vector<float>> values;
  double number = 0;
  Stopwatch watch;
};

// One time that training comes to a defect's site.
struct DefectCall {
  // The index of a change that is to an operation, and not to an element.
  static constexpr std::int64_t kNoElement = -1;

  const TrainingConfig& config;
  Device& device;
  // Null at the site `checkpoint`.
  Replica* replica;
  Rank holder;
  // Whose micro-batch it is, and of which step.
  Rank owner;
  Step step;
  // Empty for a defect of a whole operation.
  std::span<const Target> targets;
  FunctionRef<Tensor(const Target&)> locate;
  // If not, the defect may only look.
  bool fires;
  DefectState& kept;
  // Takes the place in `targets`.
  FunctionRef<void(int, const ElementChange&)> log;
  const HoldGraph& hold_graph;
};

// A kind of fault that needs more than a tensor: the past, or the operation itself.
class Defect {
 public:
  using RunUpdate = FunctionRef<void(const op::Update&)>;

  Defect() = default;
  Defect(const Defect&) = delete;
  Defect& operator=(const Defect&) = delete;
  virtual ~Defect() = default;

  // As in "rank 2 <skips> the clipping".
  virtual std::string action() const = 0;
  // What it logs before and after, if that is no element.
  virtual const char* quantity() const { return ""; }
  // Whether it has `tensor`, `index` and so on.
  virtual bool has_targets() const { return false; }
  // Whether it is the whole ring's, and no rank's.
  virtual bool is_collective() const { return false; }

  // Around the site's operation. Nothing that these two do on the device is counted.
  virtual void before(const DefectCall& /*call*/) const {}
  virtual void after(const DefectCall& /*call*/) const {}
  // When it fires at `clip`, `rows` or `update`: each operation of the optimizer's step.
  virtual void run_update(const DefectCall& /*call*/, const op::Update& update,
                          RunUpdate next) const {
    next(update);
  }
  // When a collective one fires, in every process.
  virtual void arrange(Ring& /*ring*/, int /*ranks*/, std::int64_t /*occasion*/) const {}
};

struct DefectContext {
  const Table& fault;
  Site site;
  const TrainingConfig& config;
  RandomStream random;
};

// Reads `kind`, and fails if the site cannot have it. Null if it is a Corruption.
std::shared_ptr<const Defect> read_defect(const DefectContext& context);

// Each is defined in its file in defects/.
std::shared_ptr<const Defect> read_stale(const DefectContext& context);
std::shared_ptr<const Defect> read_stale_data(const DefectContext& context);
std::shared_ptr<const Defect> read_skip(const DefectContext& context);
std::shared_ptr<const Defect> read_narrow_norm(const DefectContext& context);
std::shared_ptr<const Defect> read_scaled_norm(const DefectContext& context);
std::shared_ptr<const Defect> read_on_host(const DefectContext& context);
std::shared_ptr<const Defect> read_reorder(const DefectContext& context);
std::shared_ptr<const Defect> read_delay(const DefectContext& context);
std::shared_ptr<const Defect> read_hold(const DefectContext& context);

}  // namespace ringfault
