-- name: pulse
-- Says that worker $1 lives, and returns which of its attempts (task $3, number $4) were ended by someone else.
WITH seen AS (
    INSERT INTO retinue.workers (worker_id, task_queue) VALUES ($1, $2)
    ON CONFLICT (worker_id) DO UPDATE SET seen_at = clock_timestamp()
)
SELECT a.task_id, a.number, a.status FROM unnest($3::text[], $4::int[]) AS mine (task_id, number)
JOIN retinue.attempts a USING (task_id, number) WHERE a.status IN ('cancelled', 'interrupted');

-- name: leave
DELETE FROM retinue.workers WHERE worker_id = $1;

-- name: alive
SELECT count(*) FROM retinue.workers WHERE task_queue = $1 AND seen_at > clock_timestamp() - interval '5 seconds';

-- name: dead
-- A killed process loses its connections at once; a busy or frozen one keeps them. After a restart of Postgres
-- nobody has any, so all get time to come back.
SELECT worker_id FROM retinue.workers
WHERE task_queue = $1 AND worker_id <> $2 AND seen_at < clock_timestamp() - interval '1.5 seconds'
  AND pg_postmaster_start_time() < clock_timestamp() - interval '10 seconds'
  AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = worker_id);

-- name: orphans
-- A dead worker's attempts: those running, and those that it may have ended without telling Temporal.
SELECT a.task_token FROM retinue.attempts a JOIN retinue.workers w USING (worker_id)
WHERE worker_id = $1 AND (a.ended_at IS NULL OR a.ended_at > w.seen_at - interval '2 seconds');
