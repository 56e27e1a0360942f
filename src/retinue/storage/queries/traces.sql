-- name: follow
INSERT INTO retinue.traces (root_id, run_id, task_queue)
SELECT task_id, run_id, $task_queue FROM retinue.tasks WHERE task_id = $root_id AND ended_at IS NULL
ON CONFLICT DO NOTHING;

-- name: take
WITH due AS (
    SELECT f.root_id, f.taken, next.through FROM retinue.traces f, LATERAL (
        SELECT max(n) AS through
        FROM (SELECT n FROM retinue.events WHERE run_id = f.run_id AND n > f.taken
              ORDER BY n LIMIT $events_of_each) page
    ) next
    WHERE f.task_queue = $task_queue AND next.through IS NOT NULL
    ORDER BY f.taken LIMIT $executions FOR UPDATE OF f SKIP LOCKED
)
UPDATE retinue.traces f SET taken = due.through FROM due
WHERE f.root_id = due.root_id AND f.taken = due.taken RETURNING due.*;

-- name: events
SELECT e.*, t.root_id, t.model, t.revision, coalesce(t.started_at, t.created_at) AS started_at,
       e.status <> ALL ($open_statuses::text[]) AND (
           SELECT status FROM retinue.events WHERE task_id = e.task_id AND seq = e.seq - 1
       ) = ANY ($open_statuses) AS ends
FROM unnest($root_ids::text[], $taken::bigint[], $through::bigint[]) AS mine (root_id, taken, through)
JOIN retinue.tasks root ON root.task_id = mine.root_id
JOIN retinue.events e ON e.run_id = root.run_id AND e.n > mine.taken AND e.n <= mine.through
JOIN retinue.tasks t ON t.task_id = e.task_id AND t.root_id = mine.root_id
ORDER BY e.n;

-- name: give_back
UPDATE retinue.traces f SET taken = mine.taken
FROM unnest($root_ids::text[], $taken::bigint[], $through::bigint[]) AS mine (root_id, taken, through)
WHERE f.root_id = mine.root_id AND f.taken = mine.through;

-- name: drop_finished
DELETE FROM retinue.traces f USING retinue.tasks t
WHERE t.task_id = f.root_id AND (f.root_id = ANY ($root_ids::text[])
  OR t.ended_at < now() - interval '1 hour' AND NOT EXISTS (
    SELECT FROM retinue.events WHERE run_id = f.run_id AND n > f.taken));

-- name: calls
SELECT task_id, attempt, position, started_at, ended_at FROM retinue.calls
WHERE task_id = ANY ($task_ids::text[]) AND attempt > 0 AND ended_at <= $ended_by;
