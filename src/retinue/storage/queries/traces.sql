-- name: follow
INSERT INTO retinue.traces (root_id, run_id, task_queue)
SELECT task_id, run_id, $2 FROM retinue.tasks WHERE task_id = $1 AND ended_at IS NULL ON CONFLICT DO NOTHING;

-- name: take
-- The next events of up to $2 executions, $3 of each, which no other worker then gets. Of the events that follow a
-- task's end, such as a person's `fail`, none `ends` it again.
WITH due AS (
    SELECT f.root_id, f.run_id, f.taken, next.through FROM retinue.traces f, LATERAL (
        SELECT max(n) AS through
        FROM (SELECT n FROM retinue.events WHERE run_id = f.run_id AND n > f.taken ORDER BY n LIMIT $3) page) next
    WHERE f.task_queue = $1 AND next.through IS NOT NULL
    ORDER BY f.taken LIMIT $2 FOR UPDATE OF f SKIP LOCKED
), moved AS (
    UPDATE retinue.traces f SET taken = due.through FROM due
    WHERE f.root_id = due.root_id AND f.taken = due.taken RETURNING due.*
)
SELECT m.root_id, m.taken, m.through, e.*
FROM moved m LEFT JOIN LATERAL (
    SELECT e.*, t.model, t.revision, coalesce(t.started_at, t.created_at) AS started_at,
           e.status <> ALL ($4::text[]) AND (
               SELECT status FROM retinue.events WHERE task_id = e.task_id AND seq = e.seq - 1) = ANY ($4) AS ends
    FROM retinue.events e JOIN retinue.tasks t USING (task_id)
    WHERE e.run_id = m.run_id AND e.n > m.taken AND e.n <= m.through AND t.root_id = m.root_id
) e ON true;

-- name: give_back
-- Unless another worker has gone on from there.
UPDATE retinue.traces f SET taken = mine.taken
FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS mine (root_id, taken, through)
WHERE f.root_id = mine.root_id AND f.taken = mine.through;

-- name: drop_finished
-- Those in $1, and any whose last events were taken by a worker that then died.
DELETE FROM retinue.traces f USING retinue.tasks t
WHERE t.task_id = f.root_id AND (f.root_id = ANY ($1::text[]) OR t.ended_at < now() - interval '1 hour' AND NOT EXISTS (
    SELECT FROM retinue.events WHERE run_id = f.run_id AND n > f.taken));

-- name: calls
SELECT task_id, attempt, position, started_at, ended_at FROM retinue.calls
WHERE task_id = ANY ($1::text[]) AND attempt > 0 AND ended_at <= $2;

-- name: milestones
SELECT * FROM retinue.events WHERE task_id = ANY ($1::text[]) AND event_type = ANY ($2::text[]) ORDER BY n;
