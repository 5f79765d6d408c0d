#include "ringfault/results/campaign_file.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

#include "ringfault/core/error.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

// Version 2 adds the columns of FirstFiring. A file without them stays at version 1.
constexpr std::int64_t kCampaignVersion = 2, kRecordsAtOnce = 256;

// Calls move(dataset, fields) with each column's name and its field in every record.
template <class Move>
void for_each_column(const std::string& group, const std::vector<std::string>& checks,
                     std::vector<CampaignRecord>& records, const Move& move) {
  const auto columns_of = [&](const std::string& prefix, auto sample, const auto& part_of,
                              const auto& visit_fields) {
    visit_fields(sample, [&](const char* name, auto& field) {
      // The same field of another record lies as far into it.
      const auto offset = reinterpret_cast<char*>(&field) - reinterpret_cast<char*>(&sample);
      std::vector<std::remove_reference_t<decltype(field)>*> fields;
      fields.reserve(records.size());
      for (CampaignRecord& record : records) {
        fields.push_back(
            reinterpret_cast<decltype(&field)>(reinterpret_cast<char*>(&part_of(record)) + offset));
      }
      move(prefix + name, fields);
    });
  };
  columns_of(group + "/", CampaignRecord(), std::identity(),
             [](CampaignRecord& record, const auto& visit) {
               CampaignRecord::for_each_field(record, visit);
               visit("device", record.device);
             });
  if (!records.empty() && records.front().first_firing) {
    columns_of(
        group + "/", FirstFiring(),
        [](CampaignRecord& record) -> FirstFiring& { return record.first_firing.value(); },
        [](FirstFiring& first, const auto& visit) { FirstFiring::for_each_field(first, visit); });
  }
  for (std::size_t i = 0; i < checks.size(); ++i) {
    columns_of(
        fmt::format("{}/checks/{}/", group, checks[i]), CheckRecord(),
        [i](CampaignRecord& record) -> CheckRecord& { return record.checks[i]; },
        [](CheckRecord& check, const auto& visit) {
          CampaignRecord::for_each_field_of(check, visit);
        });
  }
}

}  // namespace

void RecordWriter::add(CampaignRecord record) {
  waiting_.push_back(std::move(record));
  if (std::ssize(waiting_) == kRecordsAtOnce) flush();
}

void RecordWriter::flush() {
  for_each_column(group_, checks_, waiting_,
                  [&]<class Value>(const std::string& dataset, const std::vector<Value*>& fields) {
                    std::vector<Value> values;
                    values.reserve(fields.size());
                    for (const Value* field : fields) values.push_back(*field);
                    file_.append(dataset, std::span<const Value>(values));
                  });
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    std::vector<double> scores;
    for (CampaignRecord& record : waiting_) {
      record.checks[i].scores.resize(width_, std::numeric_limits<double>::quiet_NaN());
      scores.insert(scores.end(), record.checks[i].scores.begin(), record.checks[i].scores.end());
    }
    file_.append(fmt::format("{}/checks/{}/scores", group_, checks_[i]), scores, width_);
  }
  waiting_.clear();
}

void CampaignFile::label(Hdf5Writer& file, const std::string& scenario,
                         const std::vector<std::string>& checks, bool has_first_firings) {
  file.attribute("format", "ringfault-results");
  file.attribute("version", has_first_firings ? kCampaignVersion : 1);
  file.attribute("kind", "campaign");
  file.text("scenario", scenario);
  file.append("checks", checks);
}

CampaignFile::CampaignFile(const std::filesystem::path& path) : file_(path) {
  if (file_.text_attribute("format") != "ringfault-results" ||
      file_.text_attribute("kind") != "campaign") {
    const bool has_scores = file_.text_attribute("kind") == "scores";
    throw InputError(name() +
                     (has_scores ? ": holds a guard's scores, so give it to `ringfault thresholds`"
                                 : ": is not the results of `ringfault campaign`"));
  }
  if (const std::int64_t version = file_.integer_attribute("version"); version > kCampaignVersion) {
    throw InputError(
        fmt::format("{}: has version {}, which needs a later ringfault", name(), version));
  }
  checks_ = file_.column<std::string>("checks");
  try {
    check_against_summary();
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: its summary is damaged: {}", name(), error.what()));
  }
}

void CampaignFile::check_against_summary() const {
  const nlohmann::json told = parse_json(summary());
  std::uint64_t digest = 0;
  for_each(kTrials, [&](CampaignRecord&& trial) { digest += digest_term(trial); });
  if (told.at("digest") != hex(digest))
    throw InputError(name() + ": is damaged: its trials do not match its digest");
  Step clean_steps = 0;
  for (const Step steps : file_.column<std::int64_t>(std::string(kCleanRuns) + "/steps"))
    clean_steps += steps;
  for (const nlohmann::json& row : told.at("false_alarms")) {
    if (row.at("clean_steps") != clean_steps)
      throw InputError(name() + ": is damaged: it lacks some of its fault-free runs");
  }
}

void CampaignFile::for_each(const std::string& group,
                            FunctionRef<void(CampaignRecord&&)> take) const {
  const std::int64_t rows = file_.rows(group + "/number");
  for (std::int64_t first = 0; first < rows; first += kRecordsAtOnce) {
    const std::int64_t count = std::min(kRecordsAtOnce, rows - first);
    CampaignRecord blank{.checks = std::vector<CheckRecord>(checks_.size())};
    if (file_.has(group + "/first_shift")) blank.first_firing.emplace();
    std::vector<CampaignRecord> records(count, blank);
    for_each_column(
        group, checks_, records,
        [&]<class Value>(const std::string& dataset, const std::vector<Value*>& fields) {
          std::vector<Value> values = file_.column<Value>(dataset, first, count);
          for (std::int64_t row = 0; row < count; ++row) *fields[row] = std::move(values.at(row));
        });
    for (std::size_t i = 0; i < checks_.size(); ++i) {
      const auto scores =
          file_.column<double>(fmt::format("{}/checks/{}/scores", group, checks_[i]), first, count);
      const std::int64_t width = std::ssize(scores) / count;
      for (std::int64_t row = 0; row < count; ++row) {
        const Step steps = records[row].steps;
        if (steps < 0 || steps > width || records[row].step < 1) {
          throw InputError(fmt::format("{}: row {} of '{}' has steps that its scores lack", name(),
                                       first + row, group));
        }
        records[row].checks[i].scores.assign(scores.begin() + row * width,
                                             scores.begin() + row * width + steps);
      }
    }
    for (CampaignRecord& record : records) take(std::move(record));
  }
}

}  // namespace ringfault
