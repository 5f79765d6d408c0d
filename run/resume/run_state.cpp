#include "ringfault/run/resume/run_state.hpp"

#include <nlohmann/json.hpp>

#include "ringfault/run/resume/cbor_input.hpp"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& tree, const std::optional<Value>& value) {
    if (value) tree = *value;
  }
  static void from_json(const json& tree, std::optional<Value>& value) {
    if (tree.is_null()) return;
    Value read{};
    value = tree.get_to(read);
  }
};

// The member names below are the stored keys, and a missing key is an error. So whoever adds or
// renames a member must also extend migrate().
#define RINGFAULT_STORED NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE

// NOLINTBEGIN(readability-identifier-naming)
namespace ringfault::link {

RINGFAULT_STORED(PortCounters, histogram, corrected_bits, uncorrectable_codewords, crc_errors,
                 out_of_sequence, undetected_frames, packet_seq_err, timeouts, resent_frames,
                 failures, stall_seconds)

}  // namespace ringfault::link

namespace ringfault {

RINGFAULT_STORED(Gpu, node, local_index)
RINGFAULT_STORED(TransferCount, transfers, bytes)
RINGFAULT_STORED(DeviceCounters, dispatches, device_to_host, host_to_device, device_to_device)
RINGFAULT_STORED(Blame, ranks, reason, hardware_cleared)
RINGFAULT_STORED(Finding, kind, evidence, tensors, blame, cleared)
RINGFAULT_STORED(Alarm, step, check, finding, nodes, cleared_nodes)
RINGFAULT_STORED(Retest, tries, repeats, runs, failures, control_runs, control_failures)
RINGFAULT_STORED(Withdrawal, node, step, names)
RINGFAULT_STORED(WalkBack, reached, end, steps_replayed, first_corrupted, ranks, risk, confirmed)
RINGFAULT_STORED(Rollback, step, nodes, spares, suspect_from, resumed_from, kept, retest, walk,
                 given_back)
RINGFAULT_STORED(DamagedCheckpoint, step, reason)
RINGFAULT_STORED(LossHistory, first, recent)
RINGFAULT_STORED(Trigger::State, occasions, started, spent, retired)
RINGFAULT_STORED(FaultTally, firings, elements, changed, listed)
RINGFAULT_STORED(Port, rank, gpu, counters)

// There can be many of these, so they go without names.
void to_json(nlohmann::json& tree, const Injection& hit) {
  tree = {hit.fault,
          hit.step,
          hit.gpu.node,
          hit.gpu.local_index,
          hit.work_of,
          hit.audit,
          hit.element.index,
          bits_of(hit.element.before),
          bits_of(hit.element.after),
          hit.target};
}

void from_json(const nlohmann::json& tree, Injection& hit) {
  hit = {tree.at(0), tree.at(1), {tree.at(2), tree.at(3)},
         tree.at(4), tree.at(5), {tree.at(6), float_of(tree.at(7)), float_of(tree.at(8))}};
  hit.target = tree.at(9);
}

RINGFAULT_STORED(Injector::State, triggers, tallies, injections, ports)
RINGFAULT_STORED(Ledger::Row, own, reduced)
RINGFAULT_STORED(Ledger::State, first, rows, ranks, by_rank)
RINGFAULT_STORED(SoftwareRetries, passes, repeats, without_progress, furthest, last_outcome)
RINGFAULT_STORED(FaultHistory::Occurrence, check, tensors, ranks, node, step, stands, proven,
                 in_software, retested)
RINGFAULT_STORED(FaultHistory::State, occurrences)
RINGFAULT_STORED(Recovery::State, retries, kept, last_clean, ledger, software_retries, history)
RINGFAULT_STORED(RunIdentity, training, faults)
RINGFAULT_STORED(SuspectMachine, name, node, step, node_name)
RINGFAULT_STORED(FinalState, fingerprint, optimizer_fingerprint, replicas_agree, finite,
                 held_out_loss)
RINGFAULT_STORED(RunState::AtAlarm, state, losses, has_weights)
RINGFAULT_STORED(RunState, identity, initial_state, step, learning_rate, replicas_agree,
                 past_unknown, steps_run, skipped_steps, rank_steps, counters, alarms, recoveries,
                 damaged, losses, faults, recovery, checks, histories, suspects, awaited, pending,
                 pending_suspects, at_alarm)
// NOLINTEND(readability-identifier-naming)

namespace {

void migrate_rollback(nlohmann::json& rollback) {
  rollback["given_back"] = nlohmann::json::array();
  if (nlohmann::json& walk = rollback.at("walk"); !walk.is_null()) walk["confirmed"] = true;
  if (nlohmann::json& retest = rollback.at("retest"); !retest.is_null()) {
    retest["runs"] = retest.at("tries");
    retest["failures"] = retest.at("repeats").get<bool>() ? 1 : 0;
    retest["control_runs"] = retest["control_failures"] = 0;
  }
}

// Brings the state that release 0.3.0 stored up to date.
nlohmann::json migrate(nlohmann::json state) {
  if (!state.contains("accused")) return state;
  state["pending_suspects"] = state.at("accused");
  state["at_alarm"] = nullptr;
  state.at("recovery")["software_retries"] = SoftwareRetries();
  state.at("recovery")["history"] = FaultHistory::State();
  for (const char* list : {"suspects", "pending_suspects"}) {
    for (nlohmann::json& suspect : state.at(list)) suspect["node_name"] = "";
  }
  for (nlohmann::json& rollback : state.at("recoveries")) migrate_rollback(rollback);
  if (!state.at("awaited").is_null()) migrate_rollback(state.at("awaited"));
  return state;
}

}  // namespace

// CBOR, unlike JSON's text, keeps numbers that are not finite.
std::string RunState::encode() const {
  std::string bytes;
  nlohmann::json::to_cbor(nlohmann::json(*this), bytes);
  return bytes;
}

RunState RunState::decode(const std::string& bytes, const std::string& name) {
  try {
    return migrate(parse_cbor(bytes)).get<RunState>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError(name + ": has a run state that this version cannot read: " + error.what());
  }
}

}  // namespace ringfault
