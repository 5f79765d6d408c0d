#include "ringfault/link/doctor/settings.hpp"

#include "ringfault/core/scenario/document.hpp"

namespace ringfault::doctor {
namespace {

constexpr NumberRange kShare{0, 1}, kDecibels{0, 100}, kPower{-100, 30};

void read_line_settings(const Table& root, Settings& settings) {
  const Table allowed = root.table("allowed");
  settings.allowed = {allowed.number("uncorrectable", 0, {}), allowed.number("crc_errors", 0, {}),
                      allowed.number("link_downs", 0, {})};
  const Table ber = root.table("ber");
  settings.ber = {ber.number("clean", 1e-9, kShare), ber.number("hurts", 1e-7, kShare),
                  ber.number("margin", 0.1, kShare), ber.duration("window", "10min")};
  if (settings.ber.clean > settings.ber.hurts) {
    if (ber.has("clean")) ber.fail("clean", "must not be above ber.hurts");
    settings.ber.clean = settings.ber.hurts;
  }
  const Table histogram = root.table("histogram");
  settings.histogram = {static_cast<int>(histogram.integer("watch_bin", 7, {1, 16})),
                        histogram.number("loss_ratio", 1e-12, kShare)};
  const Table lanes = root.table("lanes");
  settings.lanes = {lanes.number("ratio", 100, {1}), lanes.number("least_count", 100, {1})};
  const Table idle = root.table("idle");
  settings.idle = {idle.rate("traffic", "1Mbps"), idle.number("corrected_per_second", 1, {})};
  const Table trend = root.table("trend");
  settings.trend = {trend.number("factor", 2, {1.1}), trend.number("least_count", 100, {1}),
                    trend.duration("within", "24h"), trend.duration("shortest", "6h")};
  const Table ports = root.table("ports");
  if (ports.has("speed")) settings.bits_per_second = 8 * ports.rate("speed", "400G");
  settings.fastest_bits_per_second = 8 * ports.rate("fastest_speed", "1600G");
}

void read_optics_settings(const Table& root, Settings& settings) {
  const Table optics = root.table("optics");
  settings.optics = {optics.number("hot_c", 70, {0, 200}), optics.number("margin_db", 2, kDecibels),
                     optics.number("dark_dbm", -30, kPower),
                     optics.number("path_loss_db", 4, kDecibels),
                     optics.number("dim_dbm", -15, kPower)};
  if (optics.has("rx_floor_dbm"))
    settings.optics.rx_floor_dbm = optics.number("rx_floor_dbm", 0, kPower);
  const Table drift = root.table("drift");
  settings.drift = {drift.number("watch_db", 1.5, kDecibels), drift.number("bad_db", 3, kDecibels),
                    drift.number("watch_bias", 0.1, {}), drift.number("bad_bias", 0.3, {})};
}

}  // namespace

Settings Settings::read(const Table& root) {
  Settings settings{};
  read_line_settings(root, settings);
  read_optics_settings(root, settings);
  const Table steps = root.table("steps");
  settings.steps = {steps.number("false_alarms", 0.005, {1e-30, 1}),
                    steps.number("likely_p_value", 0.05, kShare),
                    steps.number("least_correlation", 0.2, kShare),
                    steps.number("likely_correlation", 0.7, kShare),
                    steps.number("least_cost", 0.005, {}),
                    steps.number("common_share", 0.25, kShare),
                    steps.duration_or_zero("lag", "2min"),
                    steps.duration("drop_cost", "20us")};
  const Table causes = root.table("causes");
  settings.causes = {
      causes.number("least_drop_share", 1e-6, kShare), causes.number("least_count", 1000, {}),
      causes.number("least_per_second", 0.1, {}), causes.number("least_slowdown", 0.02, {}),
      causes.number("steady_drops_per_second", 10, {})};
  const Table accept = root.table("accept");
  settings.accept = {accept.number("ber", 1e-12, {1e-24, 1e-3}),
                     accept.number("confidence", 0.95, {0.5, 0.999999})};
  return settings;
}

Settings Settings::defaults() {
  Document empty = Document::parse("");
  return read(empty.root());
}

}  // namespace ringfault::doctor
