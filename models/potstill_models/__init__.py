"""What the service keeps: tables, job transitions, the object store, the queue and settings."""
