#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ringfault/inject/link_injector.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// One element that a fault hit.
struct Injection {
  // Into the list of faults.
  int fault = 0;
  Step step = 0;
  Gpu gpu;
  // Whose work it was: in an audit, not that of the rank on `gpu`.
  Rank work_of = 0;
  bool audit = false;
  ElementChange element;
  // Into the fault's targets.
  int target = 0;
};

// What a fault did in a run. Unlike the list of injections, these counts have no limit. For a
// link with an error rate, the elements are bits.
struct FaultTally {
  std::int64_t firings = 0;
  std::int64_t elements = 0;
  std::int64_t changed = 0;
  std::int64_t listed = 0;
};

// Makes the faults happen. Attach it first, so that other taps see faulty devices.
class Injector final : public Tap {
 public:
  Injector(std::vector<Fault> faults, const TrainingConfig& config);

  void begin_step(Step step) override;
  void begin_work(const Work& work) override;
  void pass(const Work& work, Tensor gradient, Next next) override;
  void operation(const Work& work, const OperationLabel& label, const Operation& operation,
                 NextOperation next) override;
  void all_reduce(Step step, Trainer& trainer, Next next) override;
  void delivered(Step step, const Message& message) override;
  void reduced(const Work& work) override;
  void update(const Work& work, Next next) override;
  void checkpoint(Step step, Next next) override;
  void stored(Step step, const File& file) override;

  // Without it, a `hold` fault does nothing.
  void hold_graphs_with(HoldGraph hold) { hold_graph_ = std::move(hold); }

  // Another machine has taken this node's number, and has none of its faults.
  void retire(Node node);
  // After the ranks have become fewer, and have other numbers.
  void regroup(const Placement& placement);

  // What the faults have done, and what they have still to do.
  struct State {
    std::vector<Trigger::State> triggers;
    std::vector<FaultTally> tallies;
    std::vector<Injection> injections;
    std::vector<Port> ports;
  };
  // Every process calls it.
  State state(Transport& transport) const;
  void restore(State state);

  // After each step and checkpoint, in every process: gathers what happened, and returns the new
  // injections.
  std::span<const Injection> collect(Trainer& trainer);

  const std::vector<Fault>& faults() const { return faults_; }
  const std::vector<FaultTally>& tallies() const { return tallies_; }
  const std::vector<Injection>& injections() const { return injections_; }
  const std::vector<Port>& ports() const { return links_.ports(); }

 private:
  struct Firing {
    int fault;
    std::int64_t elements = 0, changed = 0;
  };
  // What one rank's GPU has done since the last collect().
  struct Pending {
    std::vector<Firing> firings;
    std::vector<Injection> injections;
  };
  struct PendingSize {
    std::size_t firings, injections;
  };

  // A defect on one node, in training or in audits.
  struct DefectOnNode {
    DefectState kept;
    // Between the calls before and after the site.
    bool open = false, fires = false;
  };
  using DefectsOnNodes = std::map<std::tuple<int, Node, bool>, DefectOnNode>;
  using Locate = FunctionRef<Tensor(const Target&)>;
  // Everything of a DefectCall but what belongs to the defect.
  struct SiteContext {
    // It has all but the element and its target.
    Injection cause;
    Device& device;
    Replica* replica;
    Rank holder;
    Locate locate;
    Pending& pending;
  };

  static bool applies(const Fault& fault, const Work& work);
  std::optional<std::int64_t> next_occasion(int fault, const Work& work);
  SiteContext context_of(int fault, const Work& work, Locate locate);
  DefectOnNode& defect_on(int fault, const Work& work);
  // Before and after the operation of a site.
  void before_site(const Work& work, Site site, Locate locate);
  void after_site(const Work& work, Site site, Locate locate);
  void run_update(int first_turn, const Work& work, const op::Update& update, NextOperation next);
  void corrupt(const SiteContext& context, std::int64_t occasion);
  void call(const SiteContext& context, DefectOnNode& defect,
            FunctionRef<void(const DefectCall&)> action);
  void log(const SiteContext& context, int target, const ElementChange& change);
  void tally(const Pending& pending, std::vector<Injection>& fresh);

  const TrainingConfig& config_;
  std::vector<Fault> faults_;
  bool has_defects_;
  LinkInjector links_;
  // For a software fault, this step's occasion if it fires: all GPUs must agree on it.
  std::vector<std::optional<std::int64_t>> software_occasions_;
  // By fault: the executions that a race has drawn for in this step, by the rank that ran them.
  std::vector<std::vector<std::int64_t>> race_executions_;
  std::vector<Pending> pending_;
  // By holder.
  std::vector<DefectsOnNodes> defects_;
  HoldGraph hold_graph_;
  // The faults of the checkpoint being written, each with its occasion if it fires.
  std::vector<std::pair<int, std::optional<std::int64_t>>> on_disk_;
  std::map<int, DefectOnNode> defects_on_disk_;
  Pending pending_on_disk_;
  std::vector<PendingSize> pending_sizes_;
  std::vector<FaultTally> tallies_;
  std::vector<Injection> injections_;
};

}  // namespace ringfault
