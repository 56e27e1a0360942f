# Short enough for a frozen worker to lose its attempts.
heartbeat_timeout: 10s
drain_timeout: 30s
