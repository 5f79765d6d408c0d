#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "ringfault/inject/firing_rule.hpp"
#include "ringfault/inject/site_context.hpp"

namespace ringfault {

// The injector's part for the sites in a rank's work, which are all but `link` and `checkpoint`.
// The functions that take a Work run on that GPU's thread.
class WorkInjector {
 public:
  using Locate = SiteContext::Locate;

  // The arguments must outlive it.
  WorkInjector(std::vector<Fault>& faults, const TrainingConfig& config,
               InjectionRecorder& recorder);

  void hold_graphs_with(HoldGraph hold) { hold_graph_ = std::move(hold); }
  void resize(int ranks) { defects_.resize(ranks); }

  void begin_step(Step step);
  // Call these around the operation of a site. A corruption strikes after the operation.
  void before_site(const Work& work, Site site, Locate locate);
  // `product` is that operation, if it is a matrix product.
  void after_site(const Work& work, Site site, Locate locate, const op::MatMul* product = nullptr);
  // Passes one operation of the optimizer's step through the defects that fire in it.
  void run_update(const Work& work, const op::Update& update, Tap::NextOperation next) {
    run_update_from(0, work, update, next);
  }
  // Lets the defects that fire in this step change how the ring reduces.
  void arrange(Ring& ring, int ranks) const;

 private:
  // A defect on one node, either in training or in audits.
  struct DefectOnNode {
    DefectState kept;
    // True between before_site() and after_site().
    bool open = false;
    bool fires = false;
  };

  Execution execution_of(int fault, const Work& work) const;
  bool applies(int fault, const Work& work) const;
  bool is_at(int fault, const Work& work, Site site, Locate locate) const;
  std::optional<std::int64_t> fire(int fault, const Work& work);
  SiteContext context_of(int fault, const Work& work, Locate locate);
  DefectOnNode& defect_on(int fault, const Work& work);
  void run_update_from(int first_turn, const Work& work, const op::Update& update,
                       Tap::NextOperation next);

  const std::vector<Fault>& faults_;
  const TrainingConfig& config_;
  InjectionRecorder& recorder_;
  // By fault.
  std::vector<FiringRule> rules_;
  // By holder, and then by the fault, the node and whether the work is an audit.
  std::vector<std::map<std::tuple<int, Node, bool>, DefectOnNode>> defects_;
  HoldGraph hold_graph_;
};

}  // namespace ringfault
