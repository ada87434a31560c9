"""Running tasks on the backend that the user chose."""
