#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/results/campaign_records.hpp"
#include "ringfault/results/check_outline.hpp"
#include "ringfault/results/hdf5.hpp"
#include "ringfault/results/hdf5_reader.hpp"

namespace ringfault {

// The groups of records in a campaign's file.
inline constexpr const char *kTrials = "trials", *kCleanRuns = "clean", *kBaseline = "baseline";

// Writes records as columns, a few at a time.
class RecordWriter {
 public:
  // Scores are padded to `width` steps.
  RecordWriter(Hdf5Writer& file, std::string group, std::vector<std::string> checks, int width)
      : file_(file), group_(std::move(group)), checks_(std::move(checks)), width_(width) {}

  void add(CampaignRecord record);
  void flush();

 private:
  Hdf5Writer& file_;
  std::string group_;
  std::vector<std::string> checks_;
  int width_;
  std::vector<CampaignRecord> waiting_;
};

class CampaignFile {
 public:
  static void label(Hdf5Writer& file, const std::string& scenario,
                    const std::vector<std::string>& checks, bool has_first_firings);

  // Another kind of file, a later version, or one that has lost or changed records, is an
  // InputError.
  explicit CampaignFile(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  std::string scenario() const { return file_.text("scenario"); }
  // JSON.
  std::string summary() const { return file_.text("summary"); }
  const std::vector<std::string>& checks() const { return checks_; }

  void for_each(const std::string& group, FunctionRef<void(CampaignRecord&&)> take) const;

  bool has_first_firings() const { return file_.has(std::string(kTrials) + "/first_shift"); }
  // Of the program that wrote it.
  std::string version() const { return file_.text_attribute("ringfault_version"); }

 private:
  void check_against_summary() const;

  Hdf5Reader file_;
  std::vector<std::string> checks_;
};

}  // namespace ringfault
