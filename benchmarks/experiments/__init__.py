"""The published kernel-testing experiments, reproduced with driftwatch.stats. See docs/reference/experiments.md."""
