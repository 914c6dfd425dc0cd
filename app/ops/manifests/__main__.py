"""Prints the JSON Schema, for `make schema`."""

import json

from app.ops.manifests.models import manifest_schema

print(json.dumps(manifest_schema(), indent=2))
