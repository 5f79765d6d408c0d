#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "ringfault/core/file.hpp"
#include "ringfault/core/function_ref.hpp"
#include "ringfault/results/campaign_records.hpp"

namespace ringfault {

enum class Unit : std::uint8_t { trial, clean_run, repeat, baseline };

// A campaign's finished work, appended as it ends. Each entry has a fingerprint, so one that a kill
// or a full disk cut short is dropped when the journal is opened again.
class Journal {
 public:
  // Without a path it is a temporary file. `identity` is all that must be the same to go on with
  // it, and starts with ringfault's version. A file with another identity is an InputError.
  Journal(const std::optional<std::filesystem::path>& path, const std::string& identity);

  bool has(Unit unit, std::int64_t number) const { return offset_of(unit, number) > 0; }
  // Any thread may call these two.
  void add(Unit unit, const CampaignRecord& record);
  CampaignRecord get(Unit unit, std::int64_t number) const;

  // In the order of their numbers.
  void for_each(Unit unit, FunctionRef<void(CampaignRecord&&)> take) const;

 private:
  std::int64_t offset_of(Unit unit, std::int64_t number) const;
  void index(Unit unit, std::int64_t number);
  void append(char tag, const std::string& bytes);
  // The tag and then the bytes; nothing if they are not whole.
  std::optional<std::string> entry_at(std::int64_t offset) const;

  File file_;
  std::int64_t end_ = 0;
  // By number; 0 where there is none.
  std::map<Unit, std::vector<std::int64_t>> offsets_;
  mutable std::mutex mutex_;
};

}  // namespace ringfault
