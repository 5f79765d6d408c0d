#pragma once

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {

// Reads one tool's output, wherever it is in a file. Each `take` is true if that was its own.
class Format {
 public:
  Format(Scan& scan, std::string_view name) : scan_(scan), name_(name) {}
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;

  virtual bool take(const Line& line) = 0;
  // The short way for long files: the format that took the line before is asked first.
  virtual bool take_next(std::string_view /*text*/) { return false; }
  // A whole JSON document, or an object in one of its lists.
  virtual bool take_json(const Json& /*json*/) { return false; }
  // A command behind a prompt. What came before it is over.
  virtual void see_command(const Line& /*line*/) { leave(); }
  // Another format has taken a line, or the file ends.
  virtual void leave() {}
  // The file has ended.
  virtual void finish() {}
  // Whether a line that no format took, and that follows one of this format's, has the layout of
  // this tool. A tool prints many labels that say nothing about the link.
  virtual bool has_layout_of(const Line& /*line*/) const { return false; }

 protected:
  // "Label      : value", or a member of JSON that grep has cut.
  static bool is_aligned(const Line& line) {
    return !line.key.empty() &&
           (has(line.text, " :") || has(line.text, "\t:") || has(line.text, "\":"));
  }

  // The same, or "Label: value" in output that was retyped. A kernel's line has more in front.
  bool is_pair(const Line& line) const {
    return is_aligned(line) || (is_retyped_ && !line.key.empty() &&
                                !has(trimmed(line.prefix), " ") && !is_device(line.label));
  }

  // For a reader of several tools. The name must outlive the reader.
  void set_name(std::string_view name) { name_ = name; }
  void used() { scan_.used(name_); }
  // Into the snapshot. Text that is no such reading is passed over with a note.
  void put(const MetricInfo& meaning, std::string_view text);
  void put_lanes(const MetricInfo& meaning, const Words& texts);
  // If the key names a counter, and is more than an everyday word.
  bool put_counter(std::string_view key, std::string_view text);
  // The same, where the key can only be a counter's, so that an unknown one is kept too.
  void put_any_counter(std::string_view key, std::string_view text);
  void warn_of_one_lane();
  void add_step(StepLog::Entry entry);
  // With the time and the writer that a logger has put in front of a record.
  StepLog::Entry entry_behind(std::string_view front);

  Scan& scan_;
  // What `put` makes of a value that the snapshot has already.
  Snapshot::Repeat repeat_ = Snapshot::Repeat::new_reading;
  // The last line that was taken had no space before its colon.
  bool is_retyped_ = false;

 private:
  std::string_view name_;
};

template <class Reader>
std::unique_ptr<Format> make_format(Scan& scan) {
  return std::make_unique<Reader>(scan);
}

using MakeFormat = std::unique_ptr<Format> (*const)(Scan&);
extern MakeFormat kCsv, kEthtoolFec, kEthtoolModule, kEthtoolSettings, kEthtoolStatistics, kEvents,
    kHuggingFace, kJunos, kLlmC, kMegatron, kMlxlink, kNanoGpt, kPrometheusReply, kPrometheusText,
    kRdma, kSonic, kSysfs, kToolReader, kTorchtitan, kTrainers;

}  // namespace ringfault::readers
