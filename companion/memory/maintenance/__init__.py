"""Time-based memory maintenance: expiry, decay, demotion and purging."""
