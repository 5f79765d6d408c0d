ringfault_layer(evidence WARM
  SOURCES cable_map.cpp count.cpp draft.cpp error_words.cpp file_order.cpp finish_port.cpp
          name_table.cpp names.cpp places.cpp port.cpp port_set.cpp read.cpp reading.cpp scan.cpp
          series.cpp step_log.cpp surroundings.cpp tracks.cpp unread_text.cpp
          input/calendar.cpp input/json.cpp input/source.cpp input/tokens.cpp input/zones.cpp
          formats/csv.cpp formats/ethtool_fec.cpp formats/ethtool_module.cpp
          formats/ethtool_settings.cpp formats/ethtool_statistics.cpp formats/format.cpp
          formats/hugging_face.cpp formats/junos.cpp formats/llm_c.cpp formats/megatron.cpp
          formats/metric.cpp formats/mlxlink.cpp formats/nanogpt.cpp formats/prometheus_reply.cpp
          formats/prometheus_text.cpp formats/rdma.cpp formats/recording.cpp formats/scan_text.cpp
          formats/sonic.cpp formats/sysfs.cpp formats/torchtitan.cpp
          formats/table/columns.cpp formats/table/map_rows.cpp formats/table/port_rows.cpp
          formats/table/row.cpp formats/table/step_rows.cpp
  USES core store
  LIBRARIES ZLIB::ZLIB)
target_include_directories(ringfault_evidence SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
