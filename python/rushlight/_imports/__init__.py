"""How names are found: on first use, as `torch`, at former paths, or as absent."""
