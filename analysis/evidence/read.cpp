#include "ringfault/analysis/evidence/evidence.hpp"

namespace ringfault::evidence {

Evidence read(const std::vector<std::filesystem::path>& paths, const ReadOptions& /*options*/) {
  Evidence evidence;
  for (const auto& path : paths)
    evidence.unread.push_back({path.string(), "is in no known format"});
  return evidence;
}

}  // namespace ringfault::evidence
