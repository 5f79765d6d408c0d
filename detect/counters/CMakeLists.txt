# Checks on how a step ran, and not on what it computed.
