"""Claims jobs, keeps their leases and supervises the runners that do the work."""
