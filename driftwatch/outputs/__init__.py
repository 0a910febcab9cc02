"""Results for people and machines: terminal, HTML, Markdown, JUnit, Prometheus and notifications."""
