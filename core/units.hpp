#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ringfault {

using Duration = std::chrono::duration<double>;

// "25MiB", "1.5 GB", "512B". Empty without a known unit.
std::optional<std::int64_t> parse_size(std::string_view text);

// "90s", "1.5 min", "5us". Empty without a known unit.
std::optional<Duration> parse_duration(std::string_view text);

// In bytes a second, from "400Gbps", "400G", "400Gb/s" or "50GB/s". Empty without a known unit.
std::optional<double> parse_rate(std::string_view text);

std::string format_size(double bytes);
std::string format_duration(Duration duration);

class Stopwatch {
 public:
  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace ringfault
