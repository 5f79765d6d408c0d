#pragma once

#include "ringfault/core/file.hpp"
#include "ringfault/link/watch/rows.hpp"

namespace ringfault::watch {

// A folder of samples. The newest file is CSV that grows by whole samples. After an hour, or at an
// eighth of the folder's size, it is compressed, and the oldest files are removed. Files of other
// names are left alone.
class History {
 public:
  struct Options {
    std::filesystem::path folder;
    std::string host;
    Duration keep{30 * 86400};
    std::int64_t most_bytes = std::int64_t{1} << 30;
  };

  // Takes over what an earlier watch left. A folder that is in use is a RunError.
  History(Options options, Warn warn);

  // They are on the disk when it returns. After a RunError, the next call starts a new file.
  void append(const std::vector<PortSample>& samples);

 private:
  struct Segment {
    std::filesystem::path path;
    File file;
    Rows rows;
    Stopwatch age;
    std::int64_t size = 0;
  };

  void tidy();

  Options options_;
  Warn warn_;
  File lock_;
  std::optional<Segment> segment_;
  bool told_of_size_ = false;
};

}  // namespace ringfault::watch
