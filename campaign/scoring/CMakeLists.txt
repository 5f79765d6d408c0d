# Draws trials and scores them. A campaign on a PyTorch model uses it too.
ringfault_layer(trial_scoring COLD SOURCES *.cpp USES damage inject results)
target_compile_definitions(ringfault_trial_scoring PUBLIC RINGFAULT_VERSION="${PROJECT_VERSION}")
