-- name: heartbeat
WITH seen AS (
    INSERT INTO retinue.workers (worker_id, task_queue, pooled) VALUES ($worker_id, $task_queue, $pooled)
    ON CONFLICT (worker_id) DO UPDATE SET seen_at = clock_timestamp(), server_started_at = DEFAULT
)
SELECT a.task_id, a.number, a.status FROM unnest($task_ids::text[], $numbers::int[]) AS mine (task_id, number)
JOIN retinue.attempts a USING (task_id, number) WHERE a.status IN ('cancelled', 'interrupted');

-- name: leave
DELETE FROM retinue.workers WHERE worker_id = $worker_id;

-- name: alive
SELECT count(*) FROM retinue.workers
WHERE task_queue = $task_queue AND seen_at > clock_timestamp() - interval '5 seconds'
  AND (pooled OR EXISTS (SELECT FROM pg_stat_activity WHERE starts_with(application_name, worker_id)));

-- name: dead
-- A killed process loses its connections at once; a busy or frozen one keeps them. When the worker that asks has lost
-- all of its own, everyone gets time to come back. One that was last seen before a failover or a restart gets longer,
-- since it may first have to find out that its server has gone silent. A pooled worker has no connections of its own,
-- so it is given Temporal's heartbeat timeout.
SELECT worker_id FROM retinue.workers
WHERE task_queue = $task_queue AND worker_id <> $worker_id
  AND seen_at < clock_timestamp() - make_interval(secs => CASE WHEN pooled THEN $heartbeat_timeout::float8 ELSE 1 END)
  AND (pooled OR NOT EXISTS (SELECT FROM pg_stat_activity WHERE starts_with(application_name, worker_id)))
  AND (SELECT min(backend_start) FROM pg_stat_activity WHERE starts_with(application_name, $worker_id))
      < clock_timestamp() - make_interval(secs => CASE WHEN server_started_at <> pg_postmaster_start_time() THEN 30
                                                       ELSE least($connected_seconds::float8, 10) END);

-- name: orphans
SELECT a.task_token FROM retinue.attempts a JOIN retinue.workers w USING (worker_id)
WHERE worker_id = $worker_id AND (a.ended_at IS NULL OR a.ended_at > w.seen_at - interval '2 seconds');

-- name: running_elsewhere
SELECT DISTINCT t.definition, t.model
FROM retinue.workers w,
     LATERAL (SELECT task_id FROM retinue.attempts a WHERE a.worker_id = w.worker_id AND a.ended_at IS NULL LIMIT 10) a
JOIN retinue.tasks t USING (task_id)
WHERE w.task_queue = $task_queue AND w.worker_id <> $worker_id LIMIT 50;

-- name: backlog
SELECT (SELECT count(*) FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
        WHERE t.parent_id IS NULL AND t.ended_at IS NULL AND r.task_queue = $task_queue) AS runs,
       (SELECT count(*) FROM retinue.reviews v JOIN retinue.runs r USING (run_id)
        WHERE v.decision IS NULL AND r.task_queue = $task_queue) AS reviews,
       (SELECT count(*) FROM retinue.notifications n
        WHERE receiver IS NOT NULL AND created_at <= now() AND retinue.sends_for($task_queue, n.task_queue)) AS notifications;
