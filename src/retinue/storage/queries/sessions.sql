-- name: own
SELECT pg_backend_pid() AS pid,
       (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid())) AS started_at,
       current_setting('transaction_read_only')::boolean AS read_only,
       pg_is_in_recovery() AS standby;

-- name: is_working
-- One that has only just finished counts too, because its answer may be on its way.
SELECT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE pid = $pid AND backend_start IS NOT DISTINCT FROM $started_at::timestamptz
      AND (wait_event_type IS DISTINCT FROM 'Client' OR state_change > clock_timestamp() - interval '1 second'));

-- name: any_is_working
SELECT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database() AND pid <> pg_backend_pid()
      AND backend_type = 'client backend' AND wait_event_type IS DISTINCT FROM 'Client'
      AND query_start < clock_timestamp() - make_interval(secs => $seconds::float8));

-- name: end
SELECT pg_terminate_backend(a.pid)
FROM pg_stat_activity a JOIN unnest($pids::int[], $started_ats::timestamptz[]) AS given (pid, started_at)
    ON a.pid = given.pid AND a.backend_start = given.started_at;
