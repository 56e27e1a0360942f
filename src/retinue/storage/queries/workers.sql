-- name: heartbeat
-- Says that worker $1 lives, and returns which of its attempts (task $3, number $4) were ended by someone else.
WITH seen AS (
    INSERT INTO retinue.workers (worker_id, task_queue, pooled) VALUES ($1, $2, $5)
    ON CONFLICT (worker_id) DO UPDATE SET seen_at = clock_timestamp()
)
SELECT a.task_id, a.number, a.status FROM unnest($3::text[], $4::int[]) AS mine (task_id, number)
JOIN retinue.attempts a USING (task_id, number) WHERE a.status IN ('cancelled', 'interrupted');

-- name: leave
DELETE FROM retinue.workers WHERE worker_id = $1;

-- name: alive
SELECT count(*) FROM retinue.workers WHERE task_queue = $1 AND seen_at > clock_timestamp() - interval '5 seconds';

-- name: dead
-- As worker $2 sees it, which has been connected for $3 seconds. A killed process loses its connections at once; a
-- busy or frozen one keeps them. When Postgres has restarted, or $2 has lost all of its own, everyone gets time to
-- come back. A pooled worker has no connections of its own, so it is given Temporal's heartbeat timeout, $4.
SELECT worker_id FROM retinue.workers
WHERE task_queue = $1 AND worker_id <> $2
  AND seen_at < clock_timestamp() - make_interval(secs => CASE WHEN pooled THEN $4::float8 ELSE 1.5 END)
  AND (pooled OR NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = worker_id))
  AND pg_postmaster_start_time() < clock_timestamp() - interval '10 seconds'
  AND (SELECT min(backend_start) FROM pg_stat_activity WHERE application_name = $2)
      < clock_timestamp() - make_interval(secs => least($3::float8, 10));

-- name: orphans
-- A dead worker's attempts: those running, and those that it may have ended without telling Temporal.
SELECT a.task_token FROM retinue.attempts a JOIN retinue.workers w USING (worker_id)
WHERE worker_id = $1 AND (a.ended_at IS NULL OR a.ended_at > w.seen_at - interval '2 seconds');

-- name: backlog
SELECT (SELECT count(*) FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
        WHERE t.parent_id IS NULL AND t.ended_at IS NULL AND r.task_queue = $1) AS runs,
       (SELECT count(*) FROM retinue.reviews v JOIN retinue.runs r USING (run_id)
        WHERE v.decision IS NULL AND r.task_queue = $1) AS reviews;
