"""The loops of runtime/families: their text for each device, and the host's side of them."""
