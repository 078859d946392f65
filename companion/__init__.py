"""Companion's runtime package. It never imports Qt."""

import os

# Disable telemetry in third-party libraries. onnxruntime sends it at import time.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", ANONYMIZED_TELEMETRY="False")
