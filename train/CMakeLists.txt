ringfault_layer(train
  SOURCES
    data/builtin_text.cpp data/corpus.cpp data/dataset.cpp data/noise.cpp data/tokens_in_use.cpp
    model/activations.cpp model/gpt2.cpp model/initial_weights.cpp model/layout.cpp model/shape.cpp
    state/checkpoint_file.cpp state/checkpoints.cpp state/checkpoint_shelf.cpp state/safetensors.cpp
    state/state_file.cpp state/weights_file.cpp
    optimizer.cpp replica.cpp schedule.cpp trainer.cpp training_plan.cpp
  USES net
  LIBRARIES nlohmann_json::nlohmann_json)
