#include "ringfault/results/campaign_records.hpp"

#include <algorithm>
#include <cstring>

#include "ringfault/core/error.hpp"
#include "ringfault/core/fingerprint.hpp"

namespace ringfault {
namespace {

// transfer(pointer, bytes) for each field; sized(container) comes before a container's contents.
template <class Record, class Transfer, class Sized>
void walk(Record& record, const Transfer& transfer, const Sized& sized) {
  const auto visit = [&](const char* /*name*/, auto& field) {
    if constexpr (requires { field.data(); }) {
      sized(field);
      if (!field.empty()) transfer(field.data(), field.size() * sizeof field[0]);
    } else {
      transfer(&field, sizeof field);
    }
  };
  CampaignRecord::for_each_field(record, visit);
  visit("", record.device);
  sized(record.checks);
  for (auto& check : record.checks) {
    CampaignRecord::for_each_field_of(check, visit);
    visit("", check.scores);
  }
}

}  // namespace

std::string encoded(const CampaignRecord& record) {
  std::string bytes;
  const auto put = [&](const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  };
  walk(record, put, [&](const auto& container) {
    const std::uint64_t size = container.size();
    put(&size, sizeof size);
  });
  if (record.first_firing) put(&*record.first_firing, sizeof(FirstFiring));
  return bytes;
}

CampaignRecord decoded(std::string_view bytes) {
  const auto take = [&](void* data, std::size_t size) {
    if (size > bytes.size()) throw RunError("a trial's record is cut short");
    std::memcpy(data, bytes.data(), size);
    bytes.remove_prefix(size);
  };
  CampaignRecord record;
  walk(record, take, [&](auto& container) {
    std::uint64_t size = 0;
    take(&size, sizeof size);
    container.resize(std::min<std::uint64_t>(size, bytes.size()));
  });
  if (!bytes.empty()) take(&record.first_firing.emplace(), sizeof(FirstFiring));
  return record;
}

std::uint64_t outcome_fingerprint(CampaignRecord record) {
  record.device.clear();
  const std::string bytes = encoded(record);
  return fingerprint::of(std::as_bytes(std::span(bytes)));
}

std::uint64_t digest_term(const CampaignRecord& trial) {
  return fingerprint::word_term(outcome_fingerprint(trial), trial.number);
}

}  // namespace ringfault
