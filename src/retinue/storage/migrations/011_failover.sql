-- When the server that last heard from a worker was started. After a failover or a restart that is another time than
-- the present server's, and the worker's missing connections then say nothing about whether it lives.
ALTER TABLE retinue.workers ADD COLUMN server_started_at timestamptz DEFAULT pg_postmaster_start_time();
