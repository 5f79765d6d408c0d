#include "ringfault/campaign/scoring/journal.hpp"

#include <array>

#include "ringfault/core/error.hpp"
#include "ringfault/core/fingerprint.hpp"

namespace ringfault {
namespace {

constexpr char kIdentityTag = 'I';
using EntryHeader = std::array<std::uint64_t, 2>;

std::uint64_t fingerprint_of_text(const std::string& bytes) {
  return fingerprint::of(std::as_bytes(std::span(bytes)));
}

// Another release may judge the same trial otherwise, so the two must not share one campaign.
void require_identity(const std::string& stored, const std::string& wanted,
                      const std::string& name) {
  if (stored == wanted) return;
  const auto version_in = [](const std::string& identity) {
    return identity.substr(0, identity.find_first_not_of("0123456789."));
  };
  if (version_in(stored) != version_in(wanted)) {
    throw InputError(name + ": was begun with ringfault " + version_in(stored) +
                     "; finish the campaign with that release, or pass --force to start again");
  }
  throw InputError(name +
                   ": was begun with another scenario or shard; pass --force to start again");
}

}  // namespace

Journal::Journal(const std::optional<std::filesystem::path>& path, const std::string& identity)
    : file_(path ? File::open_or_create(*path) : File::anonymous()) {
  for (std::optional<std::string> entry; (entry = entry_at(end_));) {
    if (end_ == 0) require_identity(entry->substr(1), identity, file_.name());
    if (end_ > 0)
      index(static_cast<Unit>(entry->front()), decoded(std::string_view(*entry).substr(1)).number);
    end_ += static_cast<std::int64_t>(sizeof(EntryHeader) + entry->size());
  }
  if (end_ == 0) append(kIdentityTag, identity);
}

std::optional<std::string> Journal::entry_at(std::int64_t offset) const {
  EntryHeader header{};
  const std::int64_t room = file_.size() - offset - static_cast<std::int64_t>(sizeof header);
  if (room <= 0) return std::nullopt;
  file_.read(offset, std::as_writable_bytes(std::span(header)));
  if (header[0] == 0 || header[0] > static_cast<std::uint64_t>(room)) return std::nullopt;
  std::string entry(header[0], '\0');
  file_.read(offset + static_cast<std::int64_t>(sizeof header),
             std::as_writable_bytes(std::span(entry)));
  return fingerprint_of_text(entry) == header[1] ? std::optional(entry) : std::nullopt;
}

void Journal::append(char tag, const std::string& bytes) {
  std::string entry = tag + bytes;
  const EntryHeader header{entry.size(), fingerprint_of_text(entry)};
  entry.insert(0, reinterpret_cast<const char*>(header.data()), sizeof header);
  file_.write(end_, std::as_bytes(std::span(entry)));
  if (tag != kIdentityTag) index(static_cast<Unit>(tag), decoded(bytes).number);
  end_ += std::ssize(entry);
}

void Journal::index(Unit unit, std::int64_t number) {
  std::vector<std::int64_t>& offsets = offsets_[unit];
  if (number >= std::ssize(offsets)) offsets.resize(number + 1);
  offsets[number] = end_;
}

std::int64_t Journal::offset_of(Unit unit, std::int64_t number) const {
  const std::lock_guard lock(mutex_);
  const auto offsets = offsets_.find(unit);
  return offsets != offsets_.end() && number < std::ssize(offsets->second) ? offsets->second[number]
                                                                           : 0;
}

void Journal::add(Unit unit, const CampaignRecord& record) {
  const std::lock_guard lock(mutex_);
  append(static_cast<char>(unit), encoded(record));
}

CampaignRecord Journal::get(Unit unit, std::int64_t number) const {
  const std::optional<std::string> entry = entry_at(offset_of(unit, number));
  if (!entry) throw RunError(file_.name() + ": changed while the campaign ran");
  return decoded(std::string_view(*entry).substr(1));
}

void Journal::for_each(Unit unit, FunctionRef<void(CampaignRecord&&)> take) const {
  const auto offsets = offsets_.find(unit);
  for (std::int64_t number = 0; offsets != offsets_.end() && number < std::ssize(offsets->second);
       ++number) {
    if (has(unit, number)) take(get(unit, number));
  }
}

}  // namespace ringfault
