#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <thread>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/watch/history.hpp"
#include "ringfault/link/watch/metrics.hpp"
#include "ringfault/link/watch/metrics_server.hpp"

namespace ringfault::cli {
namespace {

void tell_of_watch(const std::string& message) {
  fmt::print(stderr, "ringfault: {}\n", printable(message));
}

Duration span_of(const Arguments& arguments, const char* flag, Duration usual) {
  const auto text = arguments.text(flag);
  const Duration span = text ? parse_duration(*text).value_or(Duration(0)) : usual;
  if (!(span >= Duration(0.01) && span < Duration(1e10)))
    arguments.fail(fmt::format("--{} takes a time of 10ms or more, such as 10s or 30d, not '{}'",
                               flag, text.value_or("")));
  return span;
}

watch::History::Options history_options(const Arguments& arguments) {
  watch::History::Options options;
  const auto home = environment("HOME");
  const auto state = home ? environment("XDG_STATE_HOME").value_or(*home + "/.local/state")
                          : environment("XDG_STATE_HOME");
  options.folder = arguments.text("folder").value_or(state ? *state + "/ringfault/links" : "");
  if (options.folder.empty()) arguments.fail("needs --folder");
  options.host = arguments.text("host").value_or(node_name().empty() ? host_name() : node_name());
  options.keep = span_of(arguments, "keep", options.keep);
  if (const auto text = arguments.text("max-size")) {
    options.most_bytes = parse_size(*text).value_or(0);
    if (options.most_bytes < 1 << 16)
      arguments.fail(
          fmt::format("--max-size takes a size of 64KiB or more, such as 1GiB, not '{}'", *text));
  }
  return options;
}

std::vector<std::string> watched_ports(const Arguments& arguments,
                                       const watch::Sampler::Options& options) {
  const std::vector<watch::LocalPort> ports = watch::local_ports(options.sysfs, options.ports);
  for (const std::string& word : options.ports) {
    if (std::ranges::none_of(ports, [&](const auto& port) { return port.is_called(word); }))
      arguments.fail(fmt::format("--port: {} has no interface or RDMA device '{}'",
                                 options.sysfs.string(), word));
  }
  if (ports.empty())
    throw RunError(options.sysfs.string() +
                   " shows no network hardware; --port names any interface, and in a container "
                   "--sysfs gives the host's");
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &watch::LocalPort::name);
  return names;
}

// Sleeps until the next multiple of `every`, so a time that a slow sample has missed is skipped.
void await_next_sample(const Stopwatch& clock, Duration every) {
  const Duration next = every * (std::floor(clock.elapsed() / every) + 1);
  while (clock.elapsed() < next) {
    InterruptWatch::check();
    std::this_thread::sleep_for(std::min(next - clock.elapsed(), Duration(0.2)));
  }
}

Arguments watch_arguments() {
  Arguments arguments(
      {"link watch", "",
       "Records this machine's port counters for the link doctor, and serves them to Prometheus.",
       "  ringfault link watch --folder links\n  ringfault link doctor links train.log"});
  arguments.add_option("folder", "DIR",
                       "keep the samples in this folder (default: ~/.local/state/ringfault/links)");
  arguments.add_option("every", "TIME", "take a sample this often (default: 10s)");
  arguments.add_option("modules-every", "TIME", "read each module this often (default: 1min)");
  arguments.add_option("keep", "TIME",
                       "remove the samples that are older than this (default: 30d)");
  arguments.add_option(
      "max-size", "SIZE",
      "remove the oldest samples when the folder is larger than this (default: 1GiB)");
  arguments.add_option(
      "listen", "ADDRESS",
      "serve /metrics at this address, or nowhere with 'none' (default: 127.0.0.1:9753)");
  arguments.add_repeated("port", "NAME",
                         "watch only this interface or RDMA device; may be repeated");
  arguments.add_switch("mlxlink",
                       "also run mlxlink, which needs root, for InfiniBand's BER and modules");
  arguments.add_option("host", "NAME",
                       "give this machine this name in the samples (default: the node's name)");
  arguments.add_option("sysfs", "DIR", "sysfs is mounted at this folder (default: /sys)");
  arguments.add_option("samples", "N", "stop after N samples (default: run until interrupted)");
  return arguments;
}

}  // namespace

ExitStatus link_watch_command(const std::vector<std::string>& words) {
  Arguments arguments = watch_arguments();
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.refuse_operands();
  const Duration every = span_of(arguments, "every", Duration(10));
  const double most_samples = arguments.number("samples", {1, 1e15}).value_or(INFINITY);
  if (arguments.has("json") && !arguments.has("samples"))
    arguments.fail("--json needs --samples, since it is printed at the end");
  watch::Sampler::Options sources{.ports = arguments.texts("port"),
                                  .mlxlink = arguments.has("mlxlink")};
  sources.sysfs = arguments.text("sysfs").value_or(sources.sysfs);
  sources.modules_every = span_of(arguments, "modules-every", sources.modules_every);
  const watch::History::Options storage = history_options(arguments);
  const std::vector<std::string> ports = watched_ports(arguments, sources);

  std::signal(SIGPIPE, SIG_IGN);
  const InterruptWatch interrupts;
  std::optional<watch::MetricsServer> server;
  if (const std::string address = arguments.text("listen").value_or("127.0.0.1:9753");
      address != "none")
    server.emplace(address);
  watch::History history(storage, tell_of_watch);
  watch::Sampler sampler(sources, tell_of_watch);
  tell_of_watch(fmt::format("watching {} every {}, into {}{}", listed(ports),
                            format_duration(every), storage.folder.string(),
                            server ? "; metrics at " + server->url() : ""));

  const Stopwatch clock;
  std::int64_t taken = 0, lost = 0;
  for (bool stored = true; static_cast<double>(taken) < most_samples; ++taken) {
    if (taken > 0) await_next_sample(clock, every);
    const std::vector<watch::PortSample> samples = sampler.sample(InterruptWatch::check);
    try {
      history.append(samples);
      if (!std::exchange(stored, true)) tell_of_watch("samples are saved again");
    } catch (const std::runtime_error& error) {
      ++lost;
      if (std::exchange(stored, false))
        tell_of_watch(fmt::format("samples are not being saved: {}", error.what()));
    }
    if (server) server->publish(metrics_of(samples, stored));
  }
  if (lost > 0)
    throw RunError(fmt::format("{} of {} could not be saved", lost, counted(taken, "sample")));
  const nlohmann::ordered_json summary{{"folder", storage.folder.string()},
                                       {"host", storage.host},
                                       {"ports", ports},
                                       {"samples", taken}};
  if (arguments.has("json")) fmt::print("{}\n", dumped(summary));
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
