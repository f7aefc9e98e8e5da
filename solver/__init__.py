"""The physics: arrays in, arrays out."""
