"""From Arrow columns to arrays: column kinds, encoders, samples and windows."""
