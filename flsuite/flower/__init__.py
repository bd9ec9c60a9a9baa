"""All that touches Flower. Importing this package turns Flower's calls to the network off."""

import os

ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # or Ray would hide the GPU from the sites
}

for _name, _value in ENVIRONMENT.items():
    os.environ.setdefault(_name, _value)
