#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ringfault/results/campaign_records.hpp"

namespace ringfault {

// The step and the check of each alarm in the fault-free run.
using BaselineAlarms = std::set<std::pair<Step, std::string>>;

// An alarm of the built-in trainer or of the PyTorch guard.
struct TrialAlarm {
  Step step = 0;
  std::string check;
  std::vector<Node> blamed;
  bool cleared = false;
};

// Fills in what the checks said in one trial, and how loud its fault was. Campaigns on the built-in
// trainer and on a PyTorch model both use it.
class TrialScorer {
 public:
  // `checks` are the names of the campaign's checks, and `faulty` the nodes that an alarm may
  // rightly blame. `trial` and `baseline` must outlive the scorer.
  TrialScorer(CampaignRecord& trial, std::vector<std::string> checks,
              const BaselineAlarms& baseline, std::vector<Node> faulty);

  // `check` is an index into `checks`. A score from before the fault's step is left out.
  void add_score(Step step, std::size_t check, double score);
  void add_alarm(const TrialAlarm& alarm);
  // Call it when a spare takes over a node's end of the faulty link.
  void replace_receiver(Node node, Node spare);

  // A trial's loudness is the most times that a gradient's norm was the median norm of the other
  // ranks' own gradients. In each step, first add the norms of all ranks' own gradients. A rank
  // that has no peers is compared with `fault_free`, its norm in the fault-free run.
  void add_own_norms(std::vector<double> by_rank, double fault_free);
  // Then add the norm of each rank's copy of the reduced gradient.
  void add_reduced_norm(double norm) { add_norm(norm); }

 private:
  void add_norm(double norm);

  CampaignRecord& trial_;
  std::vector<std::string> checks_;
  const BaselineAlarms& baseline_;
  // The fault's node, and for a link also the node that receives.
  std::vector<Node> faulty_;
  double usual_norm_ = 0;
};

// Counts an alarm of a fault-free run, where any blame is wrong.
void count_false_alarm(const std::vector<Node>& blamed, CheckRecord& check);

}  // namespace ringfault
