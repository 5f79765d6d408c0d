#pragma once

#include <memory>
#include <string>

namespace ringfault::watch {

// Serves /metrics from a thread of its own, so that a scrape never waits for a slow NIC. The
// process must ignore SIGPIPE.
class MetricsServer {
 public:
  // "127.0.0.1:9753" or "[::1]:9753"; port 0 is any free one. Throws InputError and RunError.
  explicit MetricsServer(const std::string& address);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  const std::string& url() const { return url_; }
  void publish(std::string text);

 private:
  struct Loop;

  std::unique_ptr<Loop> loop_;
  std::string url_;
};

}  // namespace ringfault::watch
