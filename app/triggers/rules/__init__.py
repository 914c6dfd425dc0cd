"""An owner's conditions, schemas and mappings, evaluated in a sandbox."""
