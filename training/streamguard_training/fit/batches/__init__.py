"""From clips to the batches that a network learns from and is tried on."""
