"""Sums over cases on disk, on threads or on a cluster."""
