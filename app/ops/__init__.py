"""Tools for operators and owners: checks, migration, manifests, templates, reports and diagnostics."""
