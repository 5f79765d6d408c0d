#include "ringfault/link/doctor/baseline.hpp"

#include <fmt/format.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/lane_quantity.hpp"

namespace ringfault::doctor {
namespace {

constexpr const char* kBaselineFormat = "ringfault-link-baseline";
constexpr int kBaselineVersion = 1;

}  // namespace

Baseline Baseline::of(const readers::Evidence& evidence, double now) {
  Baseline baseline{.now = now};
  for (const readers::Port& port : evidence.ports) {
    if (port.module.lanes.empty() || !has_optical_readings(port.module)) continue;
    Module& module = baseline.modules[port.name] = {port.module.serial, now};
    for (const readers::OpticalLane& lane : port.module.lanes) {
      Lane& saved = module.lanes.emplace_back();
      for (const Quantity& quantity : kQuantities) {
        const readers::Series& series = lane.*quantity.series;
        if (series.empty() || !std::isfinite(series.last().value_or(0))) continue;
        saved.*quantity.saved = series.last();
        if (series.clock() == readers::Clock::utc) module.time = series.readings().back().time;
      }
    }
  }
  return baseline;
}

std::string Baseline::text() const {
  using Json = nlohmann::ordered_json;
  Json ports = Json::array();
  for (const auto& [name, module] : modules) {
    Json lanes = Json::array();
    for (const Lane& lane : module.lanes) {
      Json& saved = lanes.emplace_back();
      for (const Quantity& quantity : kQuantities)
        saved[quantity.key] = json_number(lane.*quantity.saved);
    }
    ports.push_back(
        {{"name", name}, {"serial", module.serial}, {"time", module.time}, {"lanes", lanes}});
  }
  return dumped({{"format", kBaselineFormat}, {"version", kBaselineVersion}, {"ports", ports}}) +
         "\n";
}

Baseline Baseline::load(const std::filesystem::path& path, double now) {
  constexpr std::size_t kLargestBaseline = 256 << 20;
  Baseline baseline{.now = now};
  try {
    const auto json = nlohmann::ordered_json::parse(read_text_file(path, kLargestBaseline));
    if (!json.is_object() || json.value("format", "") != kBaselineFormat)
      throw InputError(path.string() + ": is no baseline; --save-baseline writes one");
    if (json.at("version").get<int>() > kBaselineVersion)
      throw InputError(path.string() + ": needs a later ringfault");
    for (const auto& port : json.at("ports")) {
      Module& module = baseline.modules[port.at("name")] = {port.at("serial"), port.at("time")};
      for (const auto& lane : port.at("lanes")) {
        Lane& saved = module.lanes.emplace_back();
        for (const Quantity& quantity : kQuantities) {
          if (!lane.at(quantity.key).is_null())
            saved.*quantity.saved = lane.at(quantity.key).get<double>();
        }
      }
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: is no baseline as --save-baseline writes it: {}",
                                 path.string(), error.what()));
  }
  return baseline;
}

}  // namespace ringfault::doctor
