#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/testing/suite/scenario_library.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kScenariosHelp{
    "scenarios", "[WORD] ",
    "Lists the scenarios that come with ringfault, each with the command that runs it. With\n"
    "WORD, it lists only those that have WORD in their name or summary. A command that takes a\n"
    "scenario file also takes one of these names.",
    "  ringfault scenarios\n"
    "  ringfault scenarios link\n"};

constexpr Arguments::Help kNewHelp{
    "new", "FILE.toml ",
    "Copies a scenario that comes with ringfault to FILE.toml, as the start of a scenario of\n"
    "your own.",
    "  ringfault new mine.toml\n"
    "  ringfault new my-bug.toml --from reported/pytorch-162338\n"};

void print_examples(const std::vector<Example>& found) {
  std::size_t width = 0;
  for (const Example& example : found)
    width = std::max(width, example.command().size() + 1 + example.name.size());
  for (const Example& example : found) {
    fmt::print("{:<{}}  {}\n", printable(example.command() + " " + example.name), width,
               printable(example.summary()));
  }
}

}  // namespace

ExitStatus scenarios_command(const std::vector<std::string>& words) {
  Arguments arguments(kScenariosHelp);
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (arguments.operands().size() > 1) arguments.fail("expected at most one word");
  std::vector<Example> found = examples();
  if (found.empty()) throw RunError("there is no folder 'scenarios' beside the program");
  for (const std::string& word : arguments.operands()) {
    std::erase_if(found, [&](const Example& one) {
      return lowercase(one.name + " " + one.summary()).find(lowercase(word)) == std::string::npos;
    });
    if (found.empty()) print_notes({"no scenario's name or summary has '" + word + "'"});
  }
  if (!arguments.has("json")) {
    print_examples(found);
    return ExitStatus::ran;
  }
  auto list = nlohmann::ordered_json::array();
  for (const Example& example : found) {
    list.push_back({{"name", example.name},
                    {"command", example.command()},
                    {"summary", example.summary()},
                    {"file", example.path.string()}});
  }
  fmt::print("{}\n", dumped({{"scenarios", list}}));
  return ExitStatus::ran;
}

ExitStatus new_command(const std::vector<std::string>& words) {
  Arguments arguments(kNewHelp);
  arguments.add_option("from", "NAME", "copy this scenario (default: bad-gpu)");
  arguments.add_switch("force", "overwrite the file if it already exists");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (arguments.operands().size() != 1)
    arguments.fail("expected the name of one file to create, as in mine.toml");
  std::filesystem::path target = arguments.operands().front();
  if (target.has_filename() && !target.has_extension()) target += ".toml";

  const std::filesystem::path source =
      find_scenario(arguments.text("from").value_or("bad-gpu"), "run");
  const std::string text = Document::text_of(source);
  OutputFile output(target, arguments.overwrite());
  output.file().write(0, std::as_bytes(std::span(text)));
  output.commit();

  if (text.find("\n[report]") != std::string::npos)
    print_notes(
        {"the copy's [report] table still cites the original bug report; replace it with yours"});
  const std::string command = Example{source.parent_path().filename() / source.stem()}.command();
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped({{"file", target.string()}, {"command", command}}));
  } else {
    fmt::print("Wrote {0}. Edit it, and then: ringfault {1} {0}\n", printable(target.string()),
               command);
  }
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
