#include "ringfault/testing/scenario.hpp"

#include <fmt/core.h>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/run/job_process.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault {
namespace {

Document document_of(const std::string& text, const std::filesystem::path& path,
                     const std::vector<std::string>& changes) {
  Document document = Document::parse(text, path);
  for (const std::string& change : changes) document.set(change);
  return document;
}

}  // namespace

Coverage CampaignScores::coverage(const std::string& check, const std::string& site) const {
  const nlohmann::json summary = nlohmann::json::parse(json_);
  for (const nlohmann::json& row : summary.at("coverage")) {
    if (row.at("check") != check || row.at("site") != site || row.at("trials") == 0) continue;
    return {row.at("trials"),         row.at("detected"),     row.at("interval").at(0),
            row.at("interval").at(1), row.at("blamed_right"), row.at("blamed_wrong")};
  }
  throw InputError(fmt::format("the campaign has no trial of {} at the site {}", check, site));
}

std::int64_t CampaignScores::false_alarms(const std::string& check) const {
  const nlohmann::json summary = nlohmann::json::parse(json_);
  for (const nlohmann::json& row : summary.at("false_alarms")) {
    if (row.at("check") == check && row.at("clean_steps") > 0) return row.at("alarms");
  }
  throw InputError("the campaign has no clean step with the check " + check);
}

std::string Scenario::text_of(const std::filesystem::path& path) {
  return Document::text_of(path);
}

Scenario Scenario::with(const std::string& assignment) const {
  Scenario changed = *this;
  changed.changes_.push_back(assignment);
  return changed;
}

RunResult Scenario::run(int threads) const {
  Document document = document_of(text_, path_, changes_);
  const RunConfig config = RunConfig::read(document);
  JobProcess job(config.training, threads > 0 ? threads : usable_cores(), config.resolved_scenario);
  RunResult result = ringfault::run(config, job.machine(), {.observers = {&job}});
  job.gather_transports();
  result.info = job.info();
  job.finish();
  return result;
}

CampaignScores Scenario::campaign(const std::filesystem::path& results, int threads) const {
  Document document = document_of(text_, path_, changes_);
  const CampaignConfig config = CampaignConfig::read(document);
  TrialWorkers workers(config.run.training, threads > 0 ? threads : usable_cores());
  std::optional<Hdf5Writer> file;
  if (workers.leads() && !results.empty()) file.emplace(results, Overwrite::allow);
  Journal journal(std::nullopt, "");
  const CampaignFacts facts =
      run_campaign(config, {}, workers, workers.leads() ? &journal : nullptr, {});
  const auto summary =
      workers.leads() ? summarize(config, facts, journal) : nlohmann::ordered_json();
  if (file) write_results(*file, config, facts, journal, summary);
  const std::string json = workers.gather(dumped(summary)).front();
  workers.finish();
  return CampaignScores(json);
}

std::ostream& operator<<(std::ostream& out, const RunResult& result) {
  constexpr std::size_t kAlarmsShown = 3;
  out << "a run with "
      << (result.injections.empty()
              ? "no injection"
              : fmt::format("its first injection in step {}", result.injections.front().step))
      << ", " << counted(std::ssize(result.alarms), "alarm") << ", "
      << counted(std::ssize(result.lost_nodes()), "lost node") << " and damage "
      << name_of(result.damage);
  for (std::size_t i = 0; i < std::min(kAlarmsShown, result.alarms.size()); ++i) {
    const Alarm& alarm = result.alarms[i];
    out << fmt::format(
        "\n  step {}, {}: {}; blames {}: {}", alarm.step, alarm.check, alarm.finding.evidence,
        alarm.nodes.empty() ? "nobody" : numbered("node", alarm.nodes), alarm.finding.blame.reason);
  }
  return out;
}

}  // namespace ringfault
