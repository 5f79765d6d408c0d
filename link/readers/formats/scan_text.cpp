#include <fmt/core.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/unread_text.hpp"

namespace ringfault::readers {
namespace {

// A line goes to the first that takes it.
constexpr std::array kFormats{
    &kEvents,             //
    &kTrainers,           //
    &kMegatron,           //
    &kTorchtitan,         //
    &kLlmC,               //
    &kNanoGpt,            //
    &kHuggingFace,        //
    &kToolReader,         //
    &kPrometheusText,     //
    &kPrometheusReply,    //
    &kSysfs,              //
    &kJunos,              //
    &kSonic,              //
    &kEthtoolSettings,    //
    &kMlxlink,            //
    &kEthtoolFec,         //
    &kEthtoolModule,      //
    &kEthtoolStatistics,  //
    &kRdma,               //
    &kCsv,                //
};

// At the line's start, or behind what pdsh or a loop has put there.
std::size_t json_start(std::string_view text) {
  if (starts_json(text)) return 0;
  const std::size_t at = text.substr(0, 100).find_first_of("[{");
  if (at == std::string_view::npos || has(text.substr(0, at), "\"")) return std::string_view::npos;
  const bool is_whole = text.substr(at).starts_with("{\"") || text.substr(at).starts_with("[{\"");
  return is_whole ? at : std::string_view::npos;
}

class TextReader {
 public:
  TextReader(Source& source, Scan& scan) : source_(source), scan_(scan), unread_(scan) {
    for (const MakeFormat* make : kFormats) formats_.push_back((*make)(scan));
  }

  void read() {
    for (std::string_view piece; source_.next(piece);) {
      if (current_ != nullptr && !source_.partial() && current_->take_next(piece)) continue;
      if (opening_.empty()) opening_ = trimmed(piece).substr(0, 60);
      while (!trimmed(piece).empty()) piece = read_start_of(piece);
    }
    turn_to(nullptr);
    for (const auto& format : formats_) format->finish();
    scan_.snapshot.end();
    unread_.finish();
    if (!scan_.ports.empty() && !unknown_json_.empty())
      scan_.not_understood.push_back(unknown_json_);
  }

  std::string why_nothing_was_read() const {
    if (!scan_.passed_over.empty()) return scan_.passed_over;
    if (!scan_.damage.empty()) return scan_.damage;
    if (!complaint_.empty()) return complaint_;
    if (opening_.empty()) return "is empty";
    return fmt::format(
        "has no counters, module readings or steps in a known format; it starts with '{}'{}",
        opening_,
        opening_.find_first_of(",;\t|") == std::string::npos
            ? "; for a log of your own, describe its lines with --names"
            : kTableAdvice);
  }

 private:
  void turn_to(Format* format) {
    if (current_ != nullptr && current_ != format) current_->leave();
    current_ = format;
    in_output_ = format != nullptr;
    unread_.end_title();
  }

  // Returns what is left to read.
  std::string_view read_start_of(std::string_view piece) {
    const std::string_view text = trimmed(piece);
    if (const std::size_t at = json_start(text);
        at != std::string_view::npos && source_.line() != broken_line_) {
      const Line front = Line::of(text.substr(0, at), scan_.calendar);
      scan_.surroundings.set_line(front.text, front.stamp);
      return read_document(piece.substr(text.data() - piece.data() + at));
    }
    if (source_.partial()) {
      if (source_.ended()) scan_.pass_over("a line is longer than the limit of 1 MiB");
      return {};
    }
    const Line line = Line::of(piece, scan_.calendar);
    scan_.surroundings.set_line(line.prefix, line.stamp);
    if (scan_.surroundings.take_command(line)) {
      scan_.snapshot.end();
      for (const auto& format : formats_) format->see_command(line);
      in_output_ = false;
      return {};
    }
    for (const auto& format : formats_) {
      if (!format->take(line)) continue;
      turn_to(format.get());
      return {};
    }
    scan_.surroundings.take_heading(line);
    if (line.text.starts_with('$')) {
      turn_to(nullptr);
      return {};
    }
    // A remark, or another tool's command behind root's prompt.
    if (line.text.starts_with('#')) in_output_ = false;
    unread_.add(line, in_output_ && current_->has_layout_of(line));
    return {};
  }

  std::string_view read_document(std::string_view first) {
    bool known = false;
    const auto offer = [&](const Json& json) {
      for (const auto& format : formats_) {
        if (!format->take_json(json)) continue;
        turn_to(format.get());
        return known = true;
      }
      return false;
    };
    const std::int64_t first_line = source_.line();
    const JsonDocument document = read_json(first, source_, offer);
    if (document.root.is_object()) offer(document.root);
    if (!known && document.complaint.empty() && unknown_json_.empty())
      unknown_json_ = fmt::format("line {}: JSON in no known format", first_line);
    if (document.complaint.empty()) return document.rest;
    // Logs are full of things that only look like JSON.
    const bool is_the_file = first_line == 1 && source_.line() > 2;
    std::string& told = known || is_the_file ? scan_.damage : complaint_;
    if (told.empty()) told = document.complaint;
    if (source_.line() == first_line) broken_line_ = first_line;
    return document.rest;
  }

  Source& source_;
  Scan& scan_;
  std::vector<std::unique_ptr<Format>> formats_;
  Format* current_ = nullptr;
  UnreadText unread_;
  // No command has come since `current_` took a line.
  bool in_output_ = false;
  std::string opening_, complaint_, unknown_json_;
  std::int64_t broken_line_ = 0;
};

}  // namespace

void scan_text(Source& source, Scan& scan) {
  scan.source = &source;
  TextReader reader(source, scan);
  try {
    reader.read();
  } catch (const InputError& error) {
    throw InputError(fmt::format("line {}: {}", source.line(), error.what()));
  }
  if (source.cut_short()) scan.damage = "the compressed file is damaged or cut short";
  scan.finish();
  if (scan.formats.empty()) throw InputError(reader.why_nothing_was_read());
}

}  // namespace ringfault::readers
