#include "ringfault/link/readers/series.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ringfault/link/readers/varint.hpp"

namespace ringfault::readers {
namespace {

// The low two bits of each packed number say what the rest of it is.
enum Packing : std::uint8_t { kRepeats, kDifference, kRawValue, kJump };

void pack(std::vector<std::uint8_t>& bytes, Packing packing, std::uint64_t number) {
  put_varint(bytes, number << 2 | packing);
}

bool is_packable(double value) {
  return std::abs(value) < 0x1p59 && value == static_cast<double>(static_cast<std::int64_t>(value));
}

// Of two readings at one time, the one that was added later stays.
void put_in_order(std::vector<Reading>& readings) {
  std::ranges::reverse(readings);
  std::ranges::stable_sort(readings, {}, &Reading::time);
  const auto at_one_time = [](Reading one, Reading other) { return one.time == other.time; };
  readings.erase(std::unique(readings.begin(), readings.end(), at_one_time), readings.end());
}

}  // namespace

std::int64_t Series::place_of(double time) {
  Times& times = *times_;
  const auto count = std::ssize(times);
  if (place_ + 1 < count && times[place_ + 1] == time) return place_ + 1;
  if (count > 0 && times.back() == time) return count - 1;
  // Where the times are out of order this may miss, which only costs a second entry.
  std::int64_t low = 0;
  for (std::int64_t high = count > 0 && time < times.back() ? count : 0; low < high;) {
    const std::int64_t middle = (low + high) / 2;
    if (times[middle] == time) return middle;
    if (times[middle] < time) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  times.push_back(time);
  return count;
}

void Series::add(double time, double value) {
  const std::int64_t place = clock_ == Clock::none ? place_ + 1 : place_of(time);
  if (size_ > 0 && time <= latest_.time) ordered_ = false;
  if (size_ == 0 || !(time < latest_.time)) latest_ = {time, value};
  ++size_;
  if (place == place_ + 1 && value == value_) {
    ++repeats_;
  } else {
    if (packed_.size() + 32 > packed_.capacity()) packed_.reserve(packed_.size() * 5 / 4 + 48);
    if (repeats_ > 0) pack(packed_, kRepeats, repeats_);
    repeats_ = 0;
    if (place != place_ + 1) pack(packed_, kJump, zigzag(place - place_ - 1));
    if (is_packable(value) && is_packable(value_)) {
      pack(packed_, kDifference,
           zigzag(static_cast<std::int64_t>(value) - static_cast<std::int64_t>(value_)));
    } else {
      pack(packed_, kRawValue, 0);
      put_varint(packed_, std::bit_cast<std::uint64_t>(value));
    }
  }
  place_ = place;
  value_ = value;
}

std::vector<Reading> Series::as_added() const {
  std::vector<Reading> result(size_);
  Reading* next = result.data();
  std::int64_t place = 0;
  double value = 0;
  const auto emit = [&](std::uint64_t count) {
    for (; count > 0; --count) *next++ = {clock_ == Clock::none ? NAN : (*times_)[place++], value};
  };
  for (std::span<const std::uint8_t> rest = packed_; !rest.empty();) {
    const std::uint64_t word = take_varint(rest), number = word >> 2, packing = word & 3;
    if (packing == kJump) {
      place += unzigzag(number);
      continue;
    }
    if (packing == kDifference)
      value = static_cast<double>(static_cast<std::int64_t>(value) + unzigzag(number));
    if (packing == kRawValue) value = std::bit_cast<double>(take_varint(rest));
    emit(packing == kRepeats ? number : 1);
  }
  emit(repeats_);
  return result;
}

std::vector<Reading> Series::readings() const {
  std::vector<Reading> result = as_added();
  if (!ordered_ && clock_ != Clock::none) put_in_order(result);
  return result;
}

std::optional<std::pair<Reading, Reading>> Series::conflict() const {
  if (ordered_ || clock_ == Clock::none) return std::nullopt;
  std::vector<Reading> all = as_added();
  std::ranges::stable_sort(all, {}, &Reading::time);
  const auto found = std::ranges::adjacent_find(all, [](Reading one, Reading other) {
    return one.time == other.time && one.value != other.value;
  });
  if (found == all.end()) return std::nullopt;
  return std::pair(found[0], found[1]);
}

}  // namespace ringfault::readers
