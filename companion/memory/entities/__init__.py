"""People, pets, places and organisations."""
