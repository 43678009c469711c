"""Certificates by noise: what `certify` computes, and `verify` computes again."""
