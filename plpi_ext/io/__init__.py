"""Reading users' files, and writing ours so that none is ever half there."""
