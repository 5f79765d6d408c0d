#pragma once

#include "ringfault/core/scenario/table.hpp"

namespace ringfault::doctor {

// Every threshold, by the table that holds it. docs/reference/keys.md explains each.
struct Settings {
  static Settings read(const Table& root);
  static Settings defaults();

  struct {
    double uncorrectable, crc_errors, link_downs;
  } allowed;
  struct {
    double clean, hurts, margin;
    Duration window;
  } ber;
  struct {
    int watch_bin;
    double loss_ratio;
  } histogram;
  struct {
    double ratio, least_count;
  } lanes;
  struct {
    double bytes_per_second, corrected_per_second;
  } idle;
  struct {
    double factor, least_count;
    Duration within, shortest;
  } trend;
  struct {
    double hot_c, margin_db, dark_dbm, path_loss_db, dim_dbm;
    // For a module that gives none.
    std::optional<double> rx_floor_dbm;
  } optics;
  struct {
    double watch_db, bad_db, watch_bias, bad_bias;
  } drift;
  struct {
    double false_alarms, likely_p_value, least_correlation, likely_correlation, least_cost,
        common_share;
    Duration lag, drop_cost;
  } steps;
  struct {
    double least_drop_share, least_count, least_per_second, least_slowdown, steady_drops_per_second;
  } causes;
  struct {
    double ber, confidence;
  } accept;
  // Of ports whose files do not say.
  std::optional<double> bits_per_second;
  double fastest_bits_per_second;
};

}  // namespace ringfault::doctor
