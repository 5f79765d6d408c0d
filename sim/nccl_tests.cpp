#include "ringfault/sim/nccl_tests.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::sim {
namespace {

constexpr std::size_t kLargestTable = 64 << 20;

// Reads it line by line. What is not a rank or a row, such as NCCL's own log, is passed over.
class TableReader {
 public:
  explicit TableReader(std::string name) : table_{std::move(name)} {}

  void take(std::string_view line, std::size_t number) {
    // mpirun --tag-output and srun --label put the rank first.
    constexpr std::string_view kTag = "<stdout>:";
    if (const std::size_t tag = line.find(kTag); tag != std::string_view::npos)
      line.remove_prefix(tag + kTag.size());
    const std::string lower = lowercase(line);
    std::vector<std::string_view> words = words_of(lower);

    while (!words.empty() && (words.front().ends_with(':') || words.front() == "#")) {
      words.erase(words.begin());
    }
    where_ = fmt::format("{}:{}", table_.name, number);
    if (words.size() > 2 && words[0] == "rank" && parse_count(words[1])) take_rank(words, line);
    const bool has_type = words.size() > 3 && !parse_number(words[2]) && !parse_number(words[3]);
    if (has_type && parse_count(words[0]) && parse_count(words[1])) take_row(words);
    if (lower.find("#wrong") != std::string::npos) counts_wrong_ = true;
    if (lower.find("out of bounds") != std::string::npos &&
        lower.find("failed") != std::string::npos)
      tell_corruption("nccl-tests' check of the results FAILED");
    if (lower.find("collective test starting") != std::string::npos &&
        lower.find("all_reduce") == std::string::npos) {
      throw InputError(where_ + ": is another collective's test; all_reduce_perf is needed");
    }
  }

  AllReduceTable finish(std::optional<int> given_ranks) {
    if (table_.rows.empty())
      throw InputError(table_.name + ": has no rows of all_reduce_perf's table");
    table_.ranks =
        given_ranks.value_or(ranks_.empty() ? 0 : static_cast<int>(*ranks_.rbegin()) + 1);
    const bool all_listed = std::ssize(ranks_) == table_.ranks;
    if (table_.ranks < 2 || (!given_ranks && !all_listed)) {
      throw InputError(
          fmt::format("{}: lists {}, and all of two or more are needed; --ranks gives their number",
                      table_.name, counted(std::ssize(ranks_), "rank")));
    }
    if (all_listed) table_.nodes = static_cast<int>(hosts_.size());
    // Both bandwidths are printed to two decimals.
    const double factor = 2.0 * (table_.ranks - 1) / table_.ranks;
    if (std::abs(last_bus_ - factor * last_algorithm_) > 0.016 + 1e-3 * last_bus_) {
      throw InputError(fmt::format(
          "{}: its busbw is {:.3f} times its algbw, and that of an all-reduce of {} is {:.3f}",
          table_.name, last_bus_ / last_algorithm_, counted(table_.ranks, "rank"), factor));
    }
    return std::move(table_);
  }

 private:
  void tell_corruption(const std::string& sign) {
    if (table_.corruption.empty()) table_.corruption = fmt::format("{}: {}", where_, sign);
  }

  void take_rank(const std::vector<std::string_view>& words, std::string_view line) {
    ranks_.insert(parse_count(words[1]).value_or(0));
    const auto on = std::ranges::find(words, "on");
    if (words.end() - on > 1) hosts_.emplace(on[1]);
    const std::size_t bracket = line.rfind(']');
    if (bracket != std::string_view::npos) table_.gpu = trimmed(line.substr(bracket + 1));
    while (table_.gpu.ends_with(',')) table_.gpu.pop_back();
  }

  // size count type redop [root] time algbw busbw errors, and then the same in place
  void take_row(const std::vector<std::string_view>& words) {
    const std::size_t at = words.size() > 4 && words[4] == "-1" ? 5 : 4;
    const auto number = [&](std::size_t index) {
      const auto value = index < words.size() ? parse_number(words[index]) : std::nullopt;
      if (!value || *value < 0)
        throw InputError(where_ + ": expected a time, an algbw and a busbw; is the row cut short?");
      return *value;
    };
    const AllReduceTable::Row row{parse_count(words[0]).value_or(0), Duration(number(at) * 1e-6)};
    last_algorithm_ = number(at + 1);
    last_bus_ = number(at + 2);
    // Older versions print the largest rounding error in these columns.
    for (const std::size_t column : {at + 3, at + 7}) {
      const double wrong = column < words.size() ? parse_count(words[column]).value_or(0) : 0;
      if (wrong > 0 && (counts_wrong_ || words[column].find('e') == std::string_view::npos))
        tell_corruption(fmt::format("the all-reduce of {} gave {:.0f} wrong values",
                                    format_size(row.bytes), wrong));
    }
    if (row.bytes == 0) return;
    if (row.time == Duration(0) || std::abs(row.bytes / row.time.count() / 1e9 - last_algorithm_) >
                                       0.011 + 0.02 * last_algorithm_) {
      throw InputError(where_ + ": its size, time and algbw do not agree");
    }
    if (!table_.rows.empty() && row.bytes <= table_.rows.back().bytes) {
      throw InputError(where_ + ": the sizes start again, so this is a second run; keep one");
    }
    table_.rows.push_back(row);
  }

  AllReduceTable table_;
  std::string where_;
  std::set<double> ranks_;
  std::set<std::string> hosts_;
  double last_algorithm_ = 0, last_bus_ = 0;
  bool counts_wrong_ = false;
};

}  // namespace

AllReduceTable AllReduceTable::read(const std::filesystem::path& path, std::optional<int> ranks) {
  const std::string text = without_colours(read_text_file(path, kLargestTable));
  TableReader reader(path.string());
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) reader.take(line, ++number);
  return reader.finish(ranks);
}

}  // namespace ringfault::sim
