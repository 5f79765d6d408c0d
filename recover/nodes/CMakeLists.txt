# It knows nothing of training, so that other trainers can use it too.
ringfault_layer(nodes COLD
  SOURCES action_log.cpp admission.cpp alarm_files.cpp dcgm.cpp fleet.cpp hyperpod_api.cpp
          hyperpod_eks.cpp hyperpod_slurm.cpp incident.cpp json_lines.cpp kubernetes.cpp
          operations_plan.cpp outcome.cpp scheduler.cpp settings.cpp slurm.cpp storage.cpp
  USES core)
target_link_libraries(ringfault_nodes PUBLIC nlohmann_json::nlohmann_json)
