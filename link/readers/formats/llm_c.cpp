#include "ringfault/link/readers/formats/format.hpp"

// main.log:   "s:0 trl:11.0091 lr:0.000001 norm:15.37"
// The screen: "step 1/74 | loss 4.37 (+nanz)| norm 15.3 (+nanz)| lr 1e-06 | 300.12 ms | ..."
// or once:    "step 1/74: train loss 4.37 (80.6 ms, 50000 tok/s)"
namespace ringfault::readers {
namespace {

class LlmC final : public Format {
 public:
  explicit LlmC(Scan& scan) : Format(scan, "llm.c") {}

  bool take(const Line& line) override {
    const std::string_view text = line.whole;
    const bool logged = has(text, " trl:");
    const std::size_t at = text.find(logged ? "s:" : "step "), unit = text.find(" ms", at);
    if (at == std::string_view::npos || (!logged && unit == std::string_view::npos)) return false;
    StepLog::Entry entry = entry_behind(text.substr(0, at));
    StepRecord& record = entry.record;
    record.step = as_index(number_after(text.substr(at), logged ? "s:" : "step "));
    record.loss = number_after(text, logged ? "trl:" : "loss ");
    record.grad_norm = number_after(text, "norm");
    // Prose has steps and losses too.
    const char after_step =
        text[std::min(text.size() - 1, text.find_first_not_of(" 0123456789", at + 5))];
    if (!record.step || !record.loss || (!logged && after_step != '/' && after_step != ':'))
      return false;
    if (!logged) {
      const std::size_t begin = text.find_last_of(" (|", unit - 1) + 1;
      record.seconds = from_milliseconds(number_of(text.substr(begin, unit - begin)));
    }
    add_step(entry);
    return true;
  }
};

}  // namespace

MakeFormat kLlmC = make_format<LlmC>;

}  // namespace ringfault::readers
