"""Owners' JMESPath expressions and JSON Schemas. They are applied only in a sandbox, since they can take for ever."""
