-- name: listen
INSERT INTO retinue.listeners (run_id, task_key, ends_at)
VALUES ($run_id, $task_key, clock_timestamp() + make_interval(secs => $seconds::float8))
ON CONFLICT (run_id, task_key) DO UPDATE SET ends_at = excluded.ends_at;

-- name: listeners
SELECT run_id, task_key FROM retinue.listeners WHERE run_id = ANY ($run_ids::text[]) AND ends_at > now();

-- name: add
SELECT retinue.add_pieces($pieces);

-- name: horizon
SELECT greatest((SELECT max(n) FROM retinue.events WHERE run_id = $run_id),
                (SELECT max(n) FROM retinue.pieces WHERE run_id = $run_id), 0) AS n,
       root.ended_at IS NOT NULL OR $key::text IS NOT NULL AND EXISTS (
           SELECT FROM retinue.tasks WHERE root_id = r.root_id AND key = $key AND ended_at IS NOT NULL) AS has_ended,
       coalesce((SELECT n FROM retinue.events WHERE task_id = r.root_id AND seq = 1), 0) AS first_n,
       $key::text IS NOT NULL AND EXISTS (
           SELECT FROM retinue.tasks WHERE root_id = r.root_id AND key = $key AND kind IN ('team', 'group', 'loop')
       ) AS is_group
FROM retinue.runs r JOIN retinue.tasks root ON root.task_id = r.root_id WHERE r.run_id = $run_id;

-- name: after
SELECT * FROM retinue.pieces WHERE run_id = $run_id AND n > $after AND ($key::text IS NULL OR task_key = $key)
ORDER BY n LIMIT $limit;

-- name: of_running_attempts
WITH running AS (
    SELECT task_id, attempt FROM (
        SELECT DISTINCT task_id, attempt FROM retinue.pieces
        WHERE run_id = $run_id AND n <= $until AND ($key::text IS NULL OR task_key = $key)) writers
    WHERE NOT EXISTS (
        SELECT FROM retinue.events e WHERE e.task_id = writers.task_id AND e.n <= $until
          AND (e.attempt > writers.attempt OR e.attempt = writers.attempt AND e.status <> 'running') OFFSET 0)
)
SELECT p.* FROM retinue.pieces p JOIN running USING (task_id, attempt)
WHERE p.run_id = $run_id AND p.n <= $until ORDER BY p.n;

-- name: sweep
WITH gone AS (DELETE FROM retinue.listeners WHERE ends_at < now())
DELETE FROM retinue.pieces WHERE created_at < now() - interval '1 day';
