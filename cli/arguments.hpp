#pragma once

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/variables_map.hpp>

#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/output_file.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault::cli {

// A command's words. The flags that commands share are defined here, so that they stay alike.
class Arguments {
 public:
  struct Help {
    const char* command;
    const char* operands;
    const char* job;
    const char* examples;
  };

  explicit Arguments(Help help);

  // --set, --threads, --out and --force.
  void add_scenario_flags();
  void add_option(const char* name, const char* value_name, const char* meaning);

  void add_switch(const char* name, const char* meaning) { options_.add_options()(name, meaning); }
  void add_repeated(const char* name, const char* value_name, const char* meaning);

  // Returns false if it printed the help. Throws InputError.
  bool parse(const std::vector<std::string>& words);

  bool has(const char* flag) const { return values_.count(flag) > 0; }
  std::optional<std::string> text(const char* option) const;
  std::vector<std::string> texts(const char* option) const;
  std::optional<double> number(const char* option, NumberRange range) const;
  std::optional<std::int64_t> whole_number(const char* option, NumberRange range) const;
  // A time with its unit, of at most a year. Only `duration_or_zero` accepts 0.
  std::optional<Duration> duration(const char* option) const;
  std::optional<Duration> duration_or_zero(const char* option) const;
  // Fails with "--FLAG cause" if one of the flags is given.
  void forbid(std::initializer_list<const char*> flags, const std::string& cause) const;
  // Fails if two of these options name one file.
  void require_distinct(std::initializer_list<const char*> options) const;
  const std::vector<std::string>& operands() const { return operands_; }

  void refuse_operands() const;
  // The one operand, with every --set applied.
  Document scenario() const;
  int threads() const;
  Overwrite overwrite() const { return has("force") ? Overwrite::allow : Overwrite::refuse; }

  [[noreturn]] void fail(const std::string& cause) const;

 private:
  Help help_;
  boost::program_options::options_description options_{"Options", 100};
  boost::program_options::variables_map values_;
  std::vector<std::string> operands_;
  // The scenario may be a pipe, and a sweep reads it many times.
  mutable std::optional<std::string> scenario_text_;
};

// On stderr, so that they show beside --json too.
void print_note(const std::string& note);
void print_notes(const std::vector<std::string>& notes);

}  // namespace ringfault::cli
