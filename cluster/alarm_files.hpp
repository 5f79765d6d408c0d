#pragma once

#include <map>
#include <optional>

#include "ringfault/cluster/incident.hpp"
#include "ringfault/cluster/settings.hpp"

namespace ringfault::cluster {

// A GPU that an alarm blames. What is not known of it is empty.
struct BlamedGpu {
  int rank = 0;
  // The node's number in the job, and its name in the cluster.
  int node_index = 0;
  std::string node, uuid;
};

struct AlarmReport {
  double unix_time = 0;
  std::int64_t step = 0;
  std::string check, kind, evidence, blame;
  std::vector<BlamedGpu> gpus;
  // The check itself found it to be no GPU's doing.
  bool cleared = false;
  // The job injects faults, so no one should be woken for it.
  bool injected = false;

  Json to_json() const;
};

// Where alarms go out. All three files carry on from what an earlier start of the job left.
class AlarmFiles {
 public:
  // Throws InputError for a file that cannot be used, or that is not ours.
  explicit AlarmFiles(AlarmConfig config);

  // Returns the incident. A file that cannot be written adds to `problems`, and stops no other.
  Json publish(const AlarmReport& alarm, std::set<std::string>& problems);

 private:
  struct Series {
    double count = 0, last_time = 0;
  };

  void read_metrics(const std::filesystem::path& path);
  void write_metrics(const std::filesystem::path& path) const;

  AlarmConfig config_;
  DcgmSource dcgm_;
  std::map<prometheus::Labels, Series> series_;
};

}  // namespace ringfault::cluster
