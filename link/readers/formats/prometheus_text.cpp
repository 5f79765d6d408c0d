#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/formats/metric.hpp"

// What an exporter serves: one scrape or many, with or without timestamps.
namespace ringfault::readers {
namespace {

class PrometheusText final : public Format {
 public:
  explicit PrometheusText(Scan& scan) : Format(scan, "Prometheus text") {}

  bool take(const Line& line) override {
    if (line.text.starts_with("# HELP ") || line.text.starts_with("# TYPE ")) {
      declared_ = line.text.substr(7, line.text.find(' ', 7) - 7);
      return true;
    }
    const std::size_t open = line.text.find('{'), end = series_end(line.text);
    const std::size_t name_end = std::min(open, end);
    if (name_end == 0 || end == std::string_view::npos) return false;
    const std::size_t begin = line.text.find_last_of(": \t", name_end - 1) + 1;
    const std::string_view name = line.text.substr(begin, name_end - begin);
    const bool labelled = open < end && has(line.text, "=\"");
    if (!has(name, "_") || (!labelled && !is_exporters_own(name))) return false;
    scan_.surroundings.set_line(line.text.substr(0, begin), line.stamp);
    const Place place = scan_.surroundings.place();
    std::vector<prometheus::Sample> samples;
    try {
      samples = prometheus::parse(line.text.substr(begin), "");
    } catch (const InputError& error) {
      const std::string_view cause = error.what();
      if (labelled) scan_.pass_over(std::string(cause.substr(cause.find(' ') + 1)));
      return labelled;
    }
    if (samples.empty()) return false;
    Known known{Metric::of(name, samples.front().labels, scan_.names())};
    if (known.metric) {
      PortName port = known.metric->port;
      if (port.host.empty()) port.host = place.port.host;
      known.port = &scan_.port(port);
      used();
    }
    add(known, line.text.substr(end), place.stamp);
    if (!line.stamp && series_.size() < kMostRemembered)
      series_.emplace(line.text.substr(0, end), known);
    return true;
  }

  bool take_next(std::string_view text) override {
    if (scan_.surroundings.host() != host_) series_.clear();
    if (series_.empty()) host_ = scan_.surroundings.host();
    const std::size_t end = series_end(text);
    const auto found = series_.find(text.substr(0, end));
    if (found == series_.end() || end == std::string_view::npos) return false;
    scan_.surroundings.set_line({}, std::nullopt);
    add(found->second, text.substr(end), scan_.surroundings.time());
    return true;
  }

  void leave() override { series_.clear(); }

 private:
  static constexpr std::size_t kMostRemembered = 1'000'000;

  struct Known {
    std::optional<Metric> metric;
    PortBuilder* port = nullptr;
    Track* track = nullptr;
  };
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  // Whether a name without labels is a metric of the machine or the exporter, and so of no port.
  bool is_exporters_own(std::string_view name) const {
    return is_one_of(name.substr(0, name.find('_')), "node go process promhttp") ||
           (!declared_.empty() && name.starts_with(declared_) && !seems_to_count_errors(name));
  }

  static std::size_t series_end(std::string_view text) {
    const std::size_t close = text.rfind('}');
    return close == std::string_view::npos ? text.find(' ') : close + 1;
  }

  void add(Known& known, std::string_view numbers, Stamp stamp) {
    const auto value = known.metric ? take_number(numbers) : std::nullopt;
    if (!value) return;
    if (const std::string& name = known.metric->unknown_name; !name.empty())
      return warn_of_unknown(known.port->warnings, name, value);
    if (const auto time = number_of(trimmed(numbers)))
      stamp = Calendar::of_number(*time).value_or(stamp);
    if (known.track == nullptr || known.track->series.clock() != stamp.clock)
      known.track = &known.port->track(known.metric->meaning, stamp.clock);
    if (!scan_.is_cut_off(*known.track, *value))
      known.track->add(stamp.time, known.metric->reading(*value));
  }

  // By a line's text up to the value. They hold for the host of the prompt or heading above.
  std::unordered_map<std::string, Known, TextHash, std::equal_to<>> series_;
  std::string host_;
  // The metric that the last HELP or TYPE line named.
  std::string declared_;
};

}  // namespace

MakeFormat kPrometheusText = make_format<PrometheusText>;

}  // namespace ringfault::readers
