"""Results for people and machines: terminal, Prometheus and HTML."""
