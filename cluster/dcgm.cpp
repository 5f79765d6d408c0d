#include "ringfault/cluster/dcgm.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "ringfault/core/file.hpp"
#include "ringfault/core/subprocess.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

struct DcgmField {
  const char* key;
  const char* metric;
};

constexpr std::array<DcgmField, 9> kDcgmFields{{
    {"ecc_single_bit", "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL"},
    {"ecc_double_bit", "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"},
    {"ecc_single_bit_lifetime", "DCGM_FI_DEV_ECC_SBE_AGG_TOTAL"},
    {"ecc_double_bit_lifetime", "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL"},
    {"remapped_rows_correctable", "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS"},
    {"remapped_rows_uncorrectable", "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS"},
    {"row_remap_failure", "DCGM_FI_DEV_ROW_REMAP_FAILURE"},
    {"temperature_c", "DCGM_FI_DEV_GPU_TEMP"},
    {"memory_temperature_c", "DCGM_FI_DEV_MEMORY_TEMP"},
}};

// DCGM writes "not supported" and the like as numbers from 0x7ffffff0 up, in 32 bits or more.
bool is_dcgm_reading(const prometheus::Sample& sample) {
  const double value = sample.value;
  if (!std::isfinite(value) || (value >= 0x7ffffff0 && value <= 0x7fffffff) || value >= 0x1p47) {
    return false;
  }
  // A card without a sensor on its memory reports 0.
  return value != 0 || !sample.name.ends_with("_TEMP");
}

Json dcgm_number(double value) {
  return value == std::floor(value) ? Json(std::llround(value)) : Json(value);
}

}  // namespace

std::string gpu_uuid_in(std::string_view text) {
  constexpr std::size_t kLength = 36;
  const std::string lower = lowercase(text);
  const std::size_t start = lower.rfind("gpu-");
  if (start == std::string::npos) return "";
  const std::string digits = lower.substr(start + 4, kLength);
  const bool fits = digits.size() == kLength && std::ranges::count(digits, '-') == 4 &&
                    digits.find_first_not_of("0123456789abcdef-") == std::string::npos;
  return fits ? "GPU-" + digits : "";
}

bool is_url(std::string_view source) {
  return source.starts_with("http://") || source.starts_with("https://");
}

void DcgmMetrics::add(const std::string& source, Duration deadline) {
  constexpr std::size_t kMostBytes = 64 << 20;
  if (is_url(source)) {
    return add_text(
        output_of({"curl", "--silent", "--show-error", "--fail", "--globoff", "--url", source},
                  deadline),
        source);
  }
  std::set<std::filesystem::path> files{source};
  if (std::error_code shows_later; std::filesystem::is_directory(source, shows_later)) {
    files.clear();
    for (const auto& entry : std::filesystem::directory_iterator(source)) {
      const bool hidden = entry.path().filename().string().starts_with('.');
      if (entry.is_regular_file() && !hidden) files.insert(entry.path());
    }
    if (files.empty()) throw InputError(source + ": the folder holds no files");
  }
  for (const auto& file : files) add_text(read_text_file(file, kMostBytes), file);
}

void DcgmMetrics::add_text(std::string_view text, const std::string& origin) {
  bool found = false;
  for (prometheus::Sample& sample : prometheus::parse(text, origin)) {
    // The exporter has an option to spell it the second way.
    const std::string uuid = sample.label(sample.labels.contains("UUID") ? "UUID" : "uuid");
    if (!sample.name.starts_with("DCGM_") || uuid.empty()) continue;
    found = true;
    samples_[lowercase(uuid)].push_back(std::move(sample));
  }
  if (!found) throw InputError(origin + ": holds no DCGM_ metric with a UUID label");
}

std::vector<std::string> DcgmMetrics::hosts_of(const std::string& uuid) const {
  const auto gpu = samples_.find(lowercase(uuid));
  if (gpu == samples_.end()) return {};
  std::set<std::string> hosts;
  for (const prometheus::Sample& sample : gpu->second) {
    // The last two are what Prometheus's usual rules add on Kubernetes.
    for (const char* key : {"Hostname", "hostname", "node", "kubernetes_node"}) {
      hosts.insert(sample.label(key));
    }
  }
  hosts.erase("");
  return {hosts.begin(), hosts.end()};
}

Json DcgmMetrics::readings_of(const std::string& uuid) const {
  const auto gpu = samples_.find(lowercase(uuid));
  // MIG instances and pods repeat a GPU's series, and several scrapes may be given. The newest
  // holds, and without timestamps the highest, so that no error is hidden.
  const auto reading = [&](std::string_view metric) -> const prometheus::Sample* {
    if (gpu == samples_.end()) return nullptr;
    const prometheus::Sample* best = nullptr;
    for (const prometheus::Sample& sample : gpu->second) {
      if (sample.name != metric || !is_dcgm_reading(sample)) continue;
      if (best == nullptr ||
          std::tie(sample.timestamp, sample.value) > std::tie(best->timestamp, best->value)) {
        best = &sample;
      }
    }
    return best;
  };
  const prometheus::Sample* xid = reading("DCGM_FI_DEV_XID_ERRORS");
  Json readings{{"xid", xid == nullptr ? Json() : dcgm_number(xid->value)},
                {"xid_message", text_or_null(xid == nullptr ? "" : xid->label("err_msg"))}};
  for (const auto& [key, metric] : kDcgmFields) {
    const prometheus::Sample* sample = reading(metric);
    readings[key] = sample == nullptr ? Json() : dcgm_number(sample->value);
  }
  return readings;
}

}  // namespace ringfault::cluster
