# An example to replace. docs/reference/configuration.md lists the keys.
listen: 0.0.0.0:9464
token: ${DRIFTWATCH_TOKEN}
# public_url: https://driftwatch.example.com

monitors:
  - name: orders
    reference: s3://${BUCKET}/orders/reference/
    source: s3://${BUCKET}/orders/incoming/
    time_column: created_at
    window: 1h
    state: /var/lib/driftwatch/orders
