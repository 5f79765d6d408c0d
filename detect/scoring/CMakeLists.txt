# The checks' scores and votes. It knows no trainer, so the PyTorch plug-in uses it too.
ringfault_layer(scoring WARM
  SOURCES audit.cpp copies.cpp history.cpp replay_vote.cpp moments.cpp nonfinite.cpp reduce.cpp
          reduced_norm.cpp seal.cpp sketch.cpp spikes.cpp update.cpp vote.cpp
  USES core)
