#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Describes a tool's output as patterns (input/pattern.hpp) that its lines start with. The
// name of a placeholder says what it holds:
//
//   port, device, number, gpu, link,  which port this line and the next are about
//   node, path, guid, lid
//   channel, lanes                    the module's channel and the link's width, likewise
//   name, and value or hex            a counter; `list` holds several, as "[name == value]"
//   cells                             numbers, whose names are the rule's text
//   remark                            the words of a warning
//   peer_*, rate, cable               see Fabric::add_link
//   a name of name_table.cpp          that reading
namespace ringfault::readers {

enum class Scope : std::uint8_t {
  // The rule holds only within the tool's output.
  within,
  // The line shows whose output this is.
  marks,
  // The same, and what the lines before said about the port is over.
  opens,
};

enum class Effect : std::uint8_t {
  none,
  // The rule's text has the names of the cells. A name such as "_high_alarm" is that threshold of
  // the last reading, and "_" is the reading itself.
  cells,
  // Rows with a port and its cells follow. The names are as above, or else those in the line.
  header,
  // The line has labels with counts, which are of the direction that the rule's text names.
  counts,
  // The line speaks against the port. The rule's text is the doctor's rule.
  warning,
  // The line is about a link and both of its ends.
  link,
  // The port that was just read is InfiniBand, where one lane is too few.
  infiniband,
  // The output is incomplete. The rule's text is the cause.
  incomplete,
  // The line says something that no other rule understands.
  refusal,
};

// What becomes of the lines that no rule takes.
enum class OtherLines : std::uint8_t {
  // They are text that was not understood.
  reported,
  // Indented lines are searched for labels with counts, and hold nothing else of interest.
  searched,
  // They are headings and settings, unless they name a failure.
  headings,
};

struct LineRule {
  Scope scope = Scope::within;
  std::string_view pattern;
  Effect effect = Effect::none;
  std::string_view text;
};

// A line goes to the first rule that it matches.
struct Tool {
  std::string_view name;
  OtherLines other_lines = OtherLines::reported;
  std::vector<LineRule> rules;
};

namespace tools {
using enum Scope;
using enum Effect;
extern const std::vector<Tool> kFabricTools, kSwitchTools;
}  // namespace tools

}  // namespace ringfault::readers
