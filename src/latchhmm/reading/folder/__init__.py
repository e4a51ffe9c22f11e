"""Logs larger than memory: files are read in pieces, split by case, and encoded as shards."""
