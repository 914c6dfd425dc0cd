"""System templates: ready-made playbooks that an owner clones."""
