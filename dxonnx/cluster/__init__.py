"""Shards searched by Ray workers. Ray is optional, so only `request` works without it."""
