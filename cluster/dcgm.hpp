#pragma once

#include <string>
#include <vector>

#include "ringfault/cluster/json_lines.hpp"
#include "ringfault/core/prometheus.hpp"

namespace ringfault::cluster {

// The "GPU-..." in a text, as NVIDIA's tools write it, or nothing.
std::string gpu_uuid_in(std::string_view text);

bool is_url(std::string_view source);

// What dcgm-exporter says of GPUs.
class DcgmMetrics {
 public:
  // A file, a folder of files, or an http(s) URL, which curl fetches. Throws InputError for one
  // that holds no such metrics, and RunError if it cannot be fetched.
  void add(const std::string& source, Duration deadline);

  // The hosts under which the GPU is listed. One may be a pod's name, and no node's.
  std::vector<std::string> hosts_of(const std::string& uuid) const;

  // Its last Xid, ECC counts and temperatures. What the metrics do not say is null.
  Json readings_of(const std::string& uuid) const;

 private:
  void add_text(std::string_view text, const std::string& origin);

  // By UUID, in lower case.
  std::map<std::string, std::vector<prometheus::Sample>> samples_;
};

}  // namespace ringfault::cluster
