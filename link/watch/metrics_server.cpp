#include "ringfault/link/watch/metrics_server.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fmt/core.h>
#include <netinet/in.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::watch {

struct MetricsServer::Loop {
  static void answer(evhttp_request* request, void* self) {
    Loop& loop = *static_cast<Loop*>(self);
    const std::scoped_lock lock(loop.mutex);
    if (loop.text.empty()) return evhttp_send_error(request, HTTP_SERVUNAVAIL, "No sample yet");
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evbuffer_add(evhttp_request_get_output_buffer(request), loop.text.data(), loop.text.size());
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
  }

  // libevent is not told of threads, so its own thread looks for the end.
  void run() const {
    for (const timeval tick{0, 200'000}; !ending;) {
      event_base_loopexit(events.get(), &tick);
      event_base_dispatch(events.get());
    }
  }

  std::unique_ptr<event_base, void (*)(event_base*)> events{event_base_new(), event_base_free};
  std::unique_ptr<evhttp, void (*)(evhttp*)> http{evhttp_new(events.get()), evhttp_free};
  std::mutex mutex;
  std::string text;
  std::atomic<bool> ending = false;
  std::thread thread;
};

MetricsServer::MetricsServer(const std::string& address) : loop_(std::make_unique<Loop>()) {
  // Not by name: getaddrinfo refuses even loopback on a machine whose network is not up yet.
  const std::size_t colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  const auto port = colon == std::string::npos
                        ? std::nullopt
                        : readers::index_of(address.substr(colon + 1), 65535);
  sockaddr_in6 bound{};
  auto* const raw = reinterpret_cast<sockaddr*>(&bound);
  int size = sizeof bound;
  if (!port || evutil_parse_sockaddr_port((host + ":1").c_str(), raw, &size) != 0) {
    throw InputError(
        fmt::format("'{}' is no address to listen on; write it like 127.0.0.1:9753 or [::1]:9753, "
                    "or 0.0.0.0:9753 for every network",
                    address));
  }
  // The port is at the same place in both families.
  bound.sin6_port = htons(static_cast<std::uint16_t>(*port));
  evconnlistener* listener = evconnlistener_new_bind(
      loop_->events.get(), nullptr, nullptr,
      LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1, raw, size);
  if (listener == nullptr) throw RunError(system_failure(address, "listen"));
  evhttp* http = loop_->http.get();
  evhttp_bind_listener(http, listener);
  evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
  evhttp_set_timeout(http, 30);
  evhttp_set_max_headers_size(http, 8192);
  evhttp_set_max_body_size(http, 0);
  evhttp_set_cb(http, "/metrics", Loop::answer, loop_.get());
  socklen_t room = sizeof bound;
  getsockname(evconnlistener_get_fd(listener), raw, &room);
  url_ = fmt::format("http://{}:{}/metrics", host, ntohs(bound.sin6_port));
  loop_->thread = std::thread(&Loop::run, loop_.get());
}

MetricsServer::~MetricsServer() {
  loop_->ending = true;
  loop_->thread.join();
}

void MetricsServer::publish(std::string text) {
  const std::scoped_lock lock(loop_->mutex);
  loop_->text = std::move(text);
}

}  // namespace ringfault::watch
