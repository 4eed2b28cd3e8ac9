"""The compiled loops behind fastkde: arrays in, arrays out. Not a public interface."""
