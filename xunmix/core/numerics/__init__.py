"""General numerical routines, which know nothing of unmixing."""
