#include "ringfault/cli/print/campaign_report.hpp"

#include <fmt/format.h>

#include <array>

#include "ringfault/analysis/first_firing_tables.hpp"
#include "ringfault/cli/print/lines.hpp"

namespace ringfault::cli {
namespace {

using Summary = nlohmann::ordered_json;

std::string missed_in(const Summary& row) {
  return with_commas(row.at("trials").get<std::int64_t>() -
                     row.at("confirmed").get<std::int64_t>());
}

void print_coverage(const Summary& summary) {
  std::vector<std::vector<std::string>> rows{{"check", "site", "detected (95% interval)",
                                              "confirmed", "missed", "median latency",
                                              "blamed right", "blamed wrong"}};
  for (const Summary& row : summary.at("coverage")) {
    rows.push_back(
        {row.at("check"), row.at("site"), caught(row), with_commas(row.at("confirmed")),
         missed_in(row),
         row.at("detected") == 0 ? "" : fmt::format("{:g}", row.at("median_latency").get<double>()),
         with_commas(row.at("blamed_right")), with_commas(row.at("blamed_wrong"))});
  }
  if (rows.size() == 1 || summary.at("any_check").at("trials") == 0) return;
  fmt::print("\n");
  print_table(rows);
}

void print_outcomes(const Summary& summary) {
  std::vector<std::string> damages;
  for (const auto& [name, count] : summary.at("damage").items())
    damages.push_back(with_commas(count) + " " + name);
  print_line("damage", listed(damages));
  for (const auto& [label, key, faults] :
       {std::array{"changed", "any_check", "faults that changed a value"},
        {"harmful", "harmful", "harmful or fatal faults"},
        {"quiet", "quiet", "harmful faults without a NaN or a spike in the gradient"}}) {
    const Summary& row = summary.at(key);
    print_line(label, row.at("trials") == 0
                          ? fmt::format("there were no {}", faults)
                          : fmt::format("of the {}, the checks detected {}", faults, caught(row)));
  }
  print_line("missed", fmt::format("{} of the {} that changed a value, and {} of the {} harmful or "
                                   "fatal, raised no alarm or only cleared alarms",
                                   missed_in(summary.at("any_check")),
                                   with_commas(summary.at("any_check").at("trials")),
                                   missed_in(summary.at("harmful")),
                                   with_commas(summary.at("harmful").at("trials"))));
  print_line("blame",
             fmt::format("the alarms named the faulty node in {}, and a healthy node in {}",
                         counted(summary.at("any_check").at("blamed_right"), "trial"),
                         with_commas(summary.at("any_check").at("blamed_wrong"))));
  if (const auto detected = summary.find("damage_of_detected");
      detected != summary.end() && detected->at("none") > 0) {
    std::int64_t all = 0;
    for (const Summary& count : *detected) all += count.get<std::int64_t>();
    print_line(
        "unharmed",
        fmt::format("{} of the {} detected trials ended with the weights of the fault-free run",
                    with_commas(detected->at("none")), with_commas(all)));
  }
  print_coverage(summary);
}

void print_first_firings(const Summary& first) {
  print_line("silent",
             fmt::format("{} stayed finite and moved a value far; {} others were not finite, and "
                         "{} moved no value far",
                         counted(first.at("trials"), "first firing"),
                         with_commas(first.at("not_finite")), with_commas(first.at("immaterial"))));
  if (first.at("trials") == 0) return;
  print_line("seen",
             "of those, in the same step and on the right node, the checks saw " + caught(first));
  Summary all = first.at("sets");
  all.insert(all.end(), first.at("checks").begin(), first.at("checks").end());
  for (const auto& [title, table] :
       {std::pair{"Sets of checks, each check at its interval and sample:",
                  analysis::shares_seen(first.at("sets"))},
        {"Each check alone, in every step and on every product:",
         analysis::shares_seen(first.at("checks"))},
        {"The computed mean number of corrupted steps before the alarm, by how often the fault "
         "fires:",
         analysis::steps_corrupted(all, first.at("firing_rates"))},
        {"What the scenario's checks missed:", analysis::escapes_by_tensor(first.at("escapes"))}}) {
    if (table.size() == 1) continue;
    fmt::print("\n{}\n", title);
    print_table(table);
  }
}

void print_prices(const Summary& summary) {
  if (summary.at("checks").empty()) return;
  std::vector<std::vector<std::string>> rows{{"check", "every", "false alarms",
                                              "that blamed a node", "rate a step, at most",
                                              "measured cost (95% interval)"}};
  for (std::size_t i = 0; i < summary.at("checks").size(); ++i) {
    const Summary& alarms = summary.at("false_alarms")[i];
    const auto added = [](double ratio) { return 100 * (ratio - 1); };
    std::string cost = "not measured";
    if (!summary.at("cost").empty()) {
      const Summary& row = summary.at("cost")[i];
      cost = fmt::format("{:+.1f}% ({:+.1f} to {:+.1f})", added(row.at("step_time_ratio")),
                         added(row.at("interval")[0]), added(row.at("interval")[1]));
    }
    rows.push_back({alarms.at("check"), summary.at("checks")[i].at("every").dump(),
                    alarms.at("clean_steps") == 0
                        ? "not measured"
                        : fmt::format("{} in {}", with_commas(alarms.at("alarms")),
                                      counted(alarms.at("clean_steps"), "step")),
                    with_commas(alarms.at("blamed")),
                    fmt::format("{:.2g}", alarms.at("interval")[1].get<double>()), cost});
  }
  fmt::print("\n");
  print_table(rows);
}

}  // namespace

std::string confirmed(const Summary& row) {
  return caught({{"trials", row.at("trials")},
                 {"detected", row.at("confirmed")},
                 {"interval", row.at("confirmed_interval")}});
}

std::string caught(const Summary& row) {
  const double trials = row.at("trials");
  if (trials == 0) return "no trials";
  return fmt::format("{} of {}: {:.1f}% ({:.1f} to {:.1f})", with_commas(row.at("detected")),
                     with_commas(row.at("trials")), 100 * row.at("detected").get<double>() / trials,
                     100 * row.at("interval")[0].get<double>(),
                     100 * row.at("interval")[1].get<double>());
}

void print_campaign(const Summary& summary) {
  print_line("trials",
             fmt::format("{} on {}, each followed for {}; {} changed no value",
                         with_commas(summary.at("trials")), summary.at("device").get<std::string>(),
                         counted(summary.at("horizon"), "step"),
                         with_commas(summary.at("changed_nothing"))));
  if (summary.contains("first_firing")) {
    print_line("blame", "the alarms named a healthy node in " +
                            counted(summary.at("any_check").at("blamed_wrong"), "trial"));
    print_first_firings(summary.at("first_firing"));
  } else {
    print_outcomes(summary);
  }
  print_prices(summary);
  fmt::print("\n");
  for (std::size_t i = 0; i < std::min<std::size_t>(5, summary.at("escapes").size()); ++i) {
    const Summary& trial = summary.at("escapes")[i];
    print_line(
        i == 0 ? "escaped" : "",
        fmt::format("trial {}: {} {} in the {} {}", trial.at("trial").dump(),
                    trial.at("lifetime").get<std::string>(), trial.at("kind").get<std::string>(),
                    trial.at("site").get<std::string>(), trial.at("tensor").get<std::string>()));
  }
  if (summary.at("escapes").size() > 5)
    print_line("", "and more; --json and `ringfault report` list up to 100");
  print_line("repeated", fmt::format("{} ran twice as a check, {} of them on other hardware",
                                     counted(summary.at("repeats").at("trials"), "trial"),
                                     with_commas(summary.at("repeats").at("on_other_hardware"))));
  for (const Summary& finding : summary.at("suspected_corruption"))
    print_line("SUSPECT", "real corruption: " + finding.get<std::string>());
  if (const Summary& rate = summary.at("trials_per_second"); rate.is_number()) {
    const Summary processes = summary.value("processes", Summary());
    print_line("speed", fmt::format("{:.3g} trials a second{}", rate.get<double>(),
                                    processes.is_null()
                                        ? ""
                                        : ", in " + counted(processes, "process", "processes")));
  }
  print_line("digest", summary.at("digest"));
}

void print_trial(const Summary& trial) {
  print_line("trial " + trial.at("trial").dump(), trial.at("fault"));
  print_line("changed", counted(trial.at("changed"), "value"));
  for (const Summary& check : trial.at("detected")) {
    print_line(
        "alarm",
        fmt::format("{} after {}; of its {}, {} named the faulty node and {} a healthy node",
                    check.at("check").get<std::string>(), counted(check.at("latency"), "step"),
                    counted(check.at("alarms"), "alarm"), check.at("blamed_right").dump(),
                    check.at("blamed_wrong").dump()));
  }
  print_line("verdict",
             fmt::format("damage {}, fingerprint {}", trial.at("damage").get<std::string>(),
                         trial.at("fingerprint").get<std::string>()));
  print_line(
      "replay",
      trial.at("same")
          ? std::string(trial.at("redefined_checks").empty() ? "" : "the training is ") +
                "bit for bit as recorded"
          : "DIFFERS from the record, made on " + trial.at("recorded_on").get<std::string>());
}

}  // namespace ringfault::cli
