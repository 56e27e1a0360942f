-- name: own
SELECT pg_backend_pid() AS pid,
       (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid())) AS started_at,
       current_setting('transaction_read_only')::boolean AS read_only,
       pg_is_in_recovery() AS standby;
