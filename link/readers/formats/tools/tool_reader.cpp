#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/formats/tools/fabric.hpp"
#include "ringfault/link/readers/formats/tools/labelled_counts.hpp"
#include "ringfault/link/readers/formats/tools/tool.hpp"
#include "ringfault/link/readers/reading.hpp"

// Reads the output of the tools that tool.hpp describes.
namespace ringfault::readers {
namespace {

// What the lines so far have said about those that follow.
struct Section {
  std::string operator[](std::string_view name) const {
    const auto found = fields.find(name);
    return found != fields.end() ? found->second : "";
  }
  FabricPort fabric_port() const {
    return {(*this)["node"], (*this)["path"], (*this)["guid"], (*this)["lid"], (*this)["number"]};
  }

  const Tool* tool = nullptr;
  // A heading started it, so a value that comes again is of another part of the port.
  bool has_heading = false;
  std::map<std::string, std::string, std::less<>> fields;
  std::vector<std::string> columns;
  bool has_own_columns = false;
  // The name of the last reading, which thresholds belong to.
  std::string reading;
};

bool is_field(std::string_view name) {
  return is_one_of(name, "port device number gpu link node path guid lid channel lanes");
}

// A port channel repeats its members' counts, and the others have no line.
constexpr std::string_view kLogicalStems =
    "po port-channel bond ae vl vlan lo loopback tu tunnel nve vxlan vni br";

bool is_logical(std::string_view port) {
  const std::size_t digit = port.find_first_of("0123456789");
  return digit == std::string_view::npos || has(port, ".") ||
         is_one_of(lowercase(port.substr(0, digit)), kLogicalStems);
}

// The names and values in "[SymbolErrorCounter == 6] [PortXmitWait == 5]".
std::vector<std::pair<std::string_view, std::string_view>> pairs_in(std::string_view list) {
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  while (const auto pair = match(list, "[{name...}=={value...}]")) {
    pairs.emplace_back((*pair)["name"], (*pair)["value"]);
    list = pair->rest;
  }
  return pairs;
}

class ToolReader final : public Format {
 public:
  explicit ToolReader(Scan& scan) : Format(scan, "tools"), fabric_(scan) {
    for (const auto* list : {&tools::kFabricTools, &tools::kSwitchTools}) {
      for (const Tool& tool : *list) tools_.push_back(&tool);
    }
  }

  // pdsh puts a host in front of each line, and mixes the lines of its hosts.
  bool take(const Line& line) override {
    std::string_view host = line.text.substr(0, line.text.find(':') + 1);
    if (has(host, " ")) host = {};
    if ((!host.empty() && !sections_.contains(host) && take_behind({}, line)) ||
        take_behind(host, line))
      return true;
    scan_.surroundings.set_line(line.prefix, line.stamp);
    return false;
  }

  void leave() override { sections_.clear(); }

  void finish() override {
    for (const std::string& total : unexplained_)
      scan_.pass_over(fmt::format("no port accounts for the total {}", total));
  }

  bool has_layout_of(const Line& line) const override {
    const auto found = sections_.find("");
    return found != sections_.end() && found->second.tool->other_lines == OtherLines::headings &&
           !line.text.starts_with('-');
  }

 private:
  bool take_behind(std::string_view host, const Line& line) {
    text_ = trimmed(line.text.substr(host.size(), 2000));
    if (text_.empty()) return false;
    const auto known = sections_.find(host);
    const Tool* current = known != sections_.end() ? known->second.tool : nullptr;
    const auto enter = [&](Section& section) {
      section_ = &section;
      set_name(section.tool->name);
      scan_.surroundings.set_line(host, line.stamp);
    };
    const auto take_as = [&](const Tool& tool) -> std::optional<bool> {
      for (const LineRule& rule : tool.rules) {
        if (&tool != current && rule.scope == Scope::within) continue;
        const auto found = match_start(text_, rule.pattern);
        if (!found || !is_plausible(rule, *found)) continue;
        Section& section = sections_[std::string(host)];
        if (&tool != current || rule.scope == Scope::opens) {
          scan_.snapshot.end();
          section = {.tool = &tool, .has_heading = rule.scope == Scope::opens};
        }
        enter(section);
        return apply(rule, *found);
      }
      return std::nullopt;
    };
    if (const auto taken = current != nullptr ? take_as(*current) : std::nullopt) return *taken;
    for (const Tool* tool : tools_) {
      if (const auto taken = tool != current ? take_as(*tool) : std::nullopt) return *taken;
    }
    if (current == nullptr) return false;
    enter(known->second);
    const bool is_indented = line.whole.starts_with(' ') || line.whole.starts_with('\t') ||
                             line.text.substr(host.size()).starts_with("  ");
    return take_row() || (current->other_lines == OtherLines::searched && search(is_indented));
  }

  // Prose has "is up" too.
  static bool is_plausible(const LineRule& rule, const Match& found) {
    const std::string_view port = found["port"], state = found["link_up"];
    // Junos's XML gives queues a name too.
    if (rule.pattern.starts_with("<name>")) return std::ranges::any_of(port, is_digit);
    if (!rule.pattern.starts_with("{port")) return true;
    const std::string stem = lowercase(port.substr(0, port.find_first_of("0123456789")));
    return stem.size() < port.size() && !has(port, " ") &&
           (is_one_of(stem, "ethernet management mgmt fc vfc") || is_one_of(stem, kLogicalStems)) &&
           (state.empty() || reading_of(known_metric("link_up"), state));
  }

  bool apply(const LineRule& rule, const Match& found) {
    for (const auto& [name, value] : found.values) {
      if (is_field(name)) section_->fields[std::string(name)] = value.substr(0, 200);
    }
    if (rule.effect == Effect::refusal) return false;
    if (rule.effect == Effect::incomplete) scan_.pass_over(std::string(rule.text));
    if (rule.effect == Effect::header) set_columns(rule.text);
    if (rule.effect == Effect::link) {
      used();
      return fabric_.add_link(section_->fabric_port(), found);
    }
    // ibdiagnet's summary has the layout of its counters.
    if (!found["name"].empty() && section_->tool->other_lines == OtherLines::headings &&
        (section_->fields.empty() || has(found["name"], " ")))
      return false;
    if (!found["list"].empty()) explain_totals(found);
    if (!enter_port()) return true;
    put_values(found);
    if (rule.effect == Effect::cells) put_cells(parts_of(rule.text), parts_of(found["cells"]));
    if (rule.effect == Effect::counts) put_labelled_counts(rule.text);
    if (rule.effect == Effect::warning)
      warn(rule.text, has(rule.pattern, "{remark") ? found["remark"] : text_);
    if (const auto lanes = number_of((*section_)["lanes"]);
        lanes && rule.effect == Effect::infiniband)
      put_infiniband_width(scan_.snapshot, *lanes);
    return true;
  }

  // ibqueryerrors gives a switch's totals as the port ALL, and then the ports that have errors.
  void explain_totals(const Match& found) {
    for (const auto& [name, value] : pairs_in(found["list"])) {
      if (!seems_to_count_errors(name) || value.starts_with('0')) continue;
      std::string total = fmt::format("{} of 0x{}", name.substr(0, 80), (*section_)["guid"]);
      if (found["number"] == "ALL") {
        unexplained_.insert(std::move(total));
      } else {
        unexplained_.erase(total);
      }
    }
  }

  // Returns false if the section is of no single port with a line.
  bool enter_port() {
    const Section& section = *section_;
    const std::string port = section["port"], number = section["number"];
    PortName name = fabric_.name_of(section.fabric_port());
    if (!section["device"].empty()) name.device = device_with_port(section["device"], number);
    if (!section["link"].empty())
      name.device = "GPU" + section["gpu"] + "/nvlink" + section["link"];
    if (!port.empty()) name.device = port;
    scan_.surroundings.set_line_port(name);
    repeat_ = section.has_heading ? Snapshot::Repeat::worst : Snapshot::Repeat::new_reading;
    return number != "ALL" && (port.empty() || !is_logical(port));
  }

  void put_values(const Match& found) {
    for (const auto& [name, value] : found.values) {
      if (const auto meaning = is_field(name) ? std::nullopt : metric_of(name))
        put(*meaning, value.substr(std::min(value.size(), value.find_first_not_of('.'))));
    }
    if (!found["name"].empty())
      put_count(found["name"], found["hex"].empty() ? std::string(found["value"])
                                                    : fmt::format("0x{}", found["hex"]));
    for (const auto& [name, value] : pairs_in(found["list"])) put_count(name, value);
    // ibqueryerrors leaves out a counter that is 0, so a later count of this one is an increase.
    if (!found["list"].empty() && !has(found["list"], "LinkDowned"))
      put_count("LinkDownedCounter", "0");
  }

  // The value may be in hexadecimal, and have dots in front and a remark behind.
  void put_count(std::string_view label, std::string_view value) {
    value.remove_prefix(std::min(value.size(), value.find_first_not_of('.')));
    const std::string count = in_decimal(trimmed(value.substr(0, value.find('('))));
    std::string key = words_in(label);
    if (key.ends_with("_extended")) key.resize(key.size() - 9);
    if (const auto meaning = scan_.names().metric_of(key)) return put(*meaning, count);
    if (!number_of(count) && !says_unknown(count))
      scan_.pass_over(
          fmt::format("'{}' is no count of {}", count.substr(0, 40), label.substr(0, 80)));
    scan_.snapshot.put_unknown(label, count);
    scan_.snapshot.keep_port();
    used();
  }

  // Cells that are no numbers are units, or marks of an alarm.
  void put_cells(const Words& names, Words cells) {
    std::erase_if(cells, [](std::string_view cell) { return !number_of(cell) && cell != "N/A"; });
    if (cells.size() < names.size() && names.size() > 1)
      return scan_.pass_over(
          fmt::format("the row has {} of its {} numbers", cells.size(), names.size()));
    const auto lane = index_of((*section_)["channel"], kMostLanes).value_or(0) - 1;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (names[i][0] != '_') section_->reading = names[i];
      const bool is_limit = names[i][0] == '_' && names[i].size() > 1;
      const auto meaning =
          metric_of(is_limit ? fmt::format("{}{}_threshold", section_->reading, names[i])
                             : section_->reading);
      if (!meaning || i >= cells.size()) continue;
      put(meaning->has_lanes() ? meaning->of_lane(static_cast<int>(lane)) : *meaning, cells[i]);
      // NX-OS has no number for a lane without light.
      if (names[i] == "rx_power_dbm" && cells[i] == "N/A" && section_->columns.empty())
        scan_.snapshot.put_warning("missing",
                                   "a lane has no reading of its Rx power, and may be dark");
    }
  }

  void set_columns(std::string_view names) {
    const Words words = parts_of(names.empty() ? text_ : names);
    section_->has_own_columns = names.empty();
    section_->columns.assign(words.begin() + (names.empty() ? 1 : 0), words.end());
  }

  bool take_row() {
    Words cells = parts_of(text_);
    const std::vector<std::string>& columns = section_->columns;
    if (columns.empty() || cells.size() < 2 || !is_letter(cells[0][0]) ||
        !(number_of(cells[1]) || says_unknown(cells[1])))
      return false;
    name_row(cells[0]);
    cells.erase(cells.begin());
    if (!enter_port()) return true;
    if (!section_->has_own_columns) {
      put_cells({columns.begin(), columns.end()}, cells);
    } else if (cells.size() != columns.size()) {
      scan_.pass_over(fmt::format("the row has {} cells, and its header {}", cells.size() + 1,
                                  columns.size() + 1));
    } else {
      for (std::size_t i = 0; i < cells.size(); ++i) put_switch_count(columns[i], cells[i]);
    }
    if (section_->has_own_columns) scan_.snapshot.end();
    return true;
  }

  // Asked about Ethernet55/1, EOS shows the lanes of its module as Et55/1 to Et55/4.
  void name_row(std::string_view name) {
    const std::string first = std::string(name.substr(0, name.rfind('/') + 1)) + "1";
    const bool is_lane =
        !section_->has_own_columns && has(name, "/") &&
        unabbreviated(first) == unabbreviated(scan_.surroundings.commanded_device());
    section_->fields["port"] = is_lane ? first : name.substr(0, 200);
    section_->fields["channel"] = is_lane ? name.substr(first.size() - 1) : "";
  }

  bool search(bool is_indented) {
    // A port's name is a heading, also in output that was indented as a whole.
    if (is_device(text_)) return false;
    // Cumulus starts a label and its count at the margin, with blanks between them.
    const bool is_at_margin = text_[0] == '<' || (has(text_, "  ") && !has(text_, ":"));
    if (!is_indented && (!is_at_margin || labelled_counts(text_).empty())) return false;
    if (enter_port()) put_labelled_counts({});
    return true;
  }

  void put_labelled_counts(std::string_view direction) {
    for (const auto& [label, value] : labelled_counts(text_))
      put_switch_count(label, value, direction);
  }

  void put_switch_count(std::string_view label, std::string_view value,
                        std::string_view direction = {}) {
    const std::string key = key_of(label);
    auto meaning = scan_.names().metric_of(scan_.names().has(key) ? key : "switch:" + key);
    if (!meaning && !direction.empty() && !scan_.names().has(key))
      meaning = metric_of(fmt::format("switch:{}_{}", direction, key));
    if (meaning) return put(*meaning, value);
    if (!seems_to_count_errors(label) && !has(key, "alarm")) return;
    if (number_of(value) || says_unknown(value)) return scan_.snapshot.put_unknown(label, value);
    warn("advice", fmt::format("{} is {}", label, value));
  }

  void warn(std::string_view rule, std::string_view words) {
    if (says_unknown(words)) return;
    scan_.snapshot.put_warning(rule, fmt::format("{} says: {}", section_->tool->name,
                                                 fmt::join(parts_of(words.substr(0, 300)), " ")));
    used();
  }

  Fabric fabric_;
  std::vector<const Tool*> tools_;
  // By what is in front of their lines.
  std::map<std::string, Section, std::less<>> sections_;
  std::set<std::string> unexplained_;
  Section* section_ = nullptr;
  std::string_view text_;
};

}  // namespace

MakeFormat kToolReader = make_format<ToolReader>;

}  // namespace ringfault::readers
