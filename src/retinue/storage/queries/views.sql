-- name: find_run
-- By its id, or a trace id, or the id of one of its tasks.
SELECT * FROM retinue.run_states WHERE run_id = coalesce(
    (SELECT run_id FROM retinue.runs WHERE run_id = $1),
    (SELECT run_id FROM retinue.runs WHERE trace_id = $1),
    (SELECT run_id FROM retinue.tasks WHERE task_id = $1));

-- name: last_run
SELECT * FROM retinue.run_states WHERE run_id = (
    SELECT run_id FROM retinue.tasks WHERE parent_id IS NULL ORDER BY n DESC LIMIT 1);

-- name: runs
-- The newest first, of team $1, with a task of agent $2, in statuses $3, created from $4 to $5, and older than run $6.
SELECT * FROM retinue.run_states r
WHERE ($1::text IS NULL OR team = $1)
  AND ($2::text IS NULL OR EXISTS (
      SELECT FROM retinue.tasks t WHERE t.root_id = r.root_id AND t.agent = $2 AND t.parent_id IS NOT NULL OFFSET 0))
  AND ($3::text[] IS NULL OR status = ANY ($3))
  AND ($4::timestamptz IS NULL OR created_at >= $4) AND ($5::timestamptz IS NULL OR created_at < $5)
  AND ($6::text IS NULL OR (created_at, run_id) < ((SELECT created_at FROM retinue.runs WHERE run_id = $6), $6))
ORDER BY created_at DESC, run_id DESC LIMIT $7 OFFSET $8;

-- name: found_tasks
-- As `runs`, for tasks of current executions: those of execution $9 in order, or all with the newest first.
SELECT t.*, r.team, r.forgotten_at FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id IS NOT NULL AND CASE WHEN $9::text IS NULL THEN t.root_id || '' = r.root_id ELSE t.root_id = $9 END
  AND ($1::text IS NULL OR r.team = $1) AND ($2::text IS NULL OR t.agent = $2)
  AND ($3::text[] IS NULL OR t.status = ANY ($3))
  AND ($4::timestamptz IS NULL OR t.created_at >= $4) AND ($5::timestamptz IS NULL OR t.created_at < $5)
  AND ($6::bigint IS NULL OR CASE WHEN $9 IS NULL THEN t.n < $6 ELSE t.n > $6 END)
ORDER BY CASE WHEN $9 IS NULL THEN t.n END DESC, CASE WHEN $9 IS NOT NULL THEN t.n END LIMIT $7 OFFSET $8;

-- name: children
SELECT t.*, r.team, r.forgotten_at FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id = $1 AND ($2::text[] IS NULL OR t.status = ANY ($2)) ORDER BY t.n LIMIT $3 OFFSET $4;

-- name: child_counts
SELECT parent_id, count(*) FROM retinue.tasks
WHERE parent_id = ANY ($1::text[]) AND ($2::text[] IS NULL OR status = ANY ($2)) GROUP BY parent_id;

-- name: task
SELECT * FROM retinue.tasks WHERE task_id = $1;

-- name: ancestors
WITH RECURSIVE up AS (
    SELECT parent_id, key, depth FROM retinue.tasks WHERE task_id = $1
    UNION ALL
    SELECT t.parent_id, t.key, t.depth FROM retinue.tasks t JOIN up ON t.task_id = up.parent_id
)
SELECT key FROM up WHERE depth > 0 ORDER BY depth;

-- name: calls
SELECT * FROM retinue.calls WHERE task_id = ANY ($1::text[]) ORDER BY n;

-- name: task_events
SELECT * FROM retinue.events WHERE task_id = $1 AND event_type = ANY ($2::text[]) ORDER BY seq;

-- name: task_reviews
SELECT v.*, t.key AS task_key, t.kind AS task_kind, t.agent, t.input, r.team
FROM retinue.reviews v JOIN retinue.tasks t USING (task_id) JOIN retinue.runs r ON r.run_id = v.run_id
WHERE v.task_id = $1 AND r.forgotten_at IS NULL ORDER BY v.opened_at, v.review_id;

-- name: tasks
-- A page of an execution's tasks, in the order they were created.
SELECT * FROM retinue.tasks WHERE root_id = $1 AND parent_id IS NOT NULL ORDER BY n LIMIT $2 OFFSET $3;

-- name: notable_tasks
-- When there is no room for all: first those that need attention or are at work, then the latest to end.
SELECT * FROM (
    SELECT * FROM retinue.tasks WHERE root_id = $1 AND parent_id IS NOT NULL
    ORDER BY CASE WHEN status IN ('succeeded', 'skipped') THEN 1 WHEN status = 'pending' THEN 2 ELSE 0 END,
             ended_at DESC NULLS FIRST, n
    LIMIT $2) notable
ORDER BY n;

-- name: counts
SELECT status, count(*) FROM retinue.tasks WHERE root_id = $1 AND parent_id IS NOT NULL GROUP BY status ORDER BY status;

-- name: attempts
SELECT * FROM retinue.attempts WHERE task_id = ANY ($1::text[]) ORDER BY number;

-- name: seal
SELECT hash FROM retinue.events WHERE task_id = $1 AND event_type = 'run_finished';

-- name: events
SELECT * FROM retinue.events WHERE run_id = $1 AND n > $2 AND ($4::text IS NULL OR task_key = $4) ORDER BY n LIMIT $3;

-- name: start
SELECT * FROM retinue.events WHERE task_id = $1 AND event_type = 'run_started';

-- name: last_pause
SELECT * FROM retinue.events WHERE task_id = $1 AND event_type = 'run_paused' ORDER BY seq DESC LIMIT 1;

-- name: reviews
-- Of run $1 or of all; with $2, the decided ones too; or just the review $3.
SELECT v.*, t.key AS task_key, t.kind AS task_kind, t.agent, t.input, r.team
FROM retinue.reviews v JOIN retinue.tasks t USING (task_id) JOIN retinue.runs r ON r.run_id = v.run_id
WHERE ($1::text IS NULL OR v.run_id = $1) AND ($2 OR v.decision IS NULL) AND ($3::text IS NULL OR v.review_id = $3)
ORDER BY v.opened_at, v.review_id LIMIT $4 OFFSET $5;
