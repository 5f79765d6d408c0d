#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::cluster {

using Json = nlohmann::ordered_json;

// Seconds since 1970, and the same as "2025-01-31T12:00:00Z".
double unix_time();
std::string utc_text(double unix_seconds);

// Null for empty text.
Json text_or_null(const std::string& text);
// On one line. Bytes that are not UTF-8 are replaced.
std::string one_line(const Json& json);

// A file of one JSON object a line, which only grows, and is good after a crash at any moment.
class JsonLines {
 public:
  // Calls `visit` on each line. A line that is damaged, or at which `visit` throws a JSON error, is
  // an InputError. A last line that a crash cut short is passed over.
  static void read(const std::filesystem::path& path, FunctionRef<void(const Json&)> visit);

  enum class Locking : bool { where_possible, required };

  // Creates it with its folder if need be, and keeps other writers out while it lives. Refuses a
  // file of another kind. Throws RunError.
  JsonLines(std::filesystem::path path, Locking locking, Duration patience);
  JsonLines(const JsonLines&) = delete;
  JsonLines& operator=(const JsonLines&) = delete;
  ~JsonLines();

  // The line is on the disk when this returns.
  void append(const Json& entry);

 private:
  void lock(Locking locking, Duration patience) const;
  void mend_last_line() const;
  void write(std::string_view bytes) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace ringfault::cluster
