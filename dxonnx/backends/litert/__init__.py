"""TFLite files, in LiteRT."""
