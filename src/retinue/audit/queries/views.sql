-- name: find_run
-- By its id, or a trace id, or the id of one of its tasks.
SELECT * FROM retinue.run_states WHERE run_id = coalesce(
    (SELECT run_id FROM retinue.runs WHERE run_id = $1),
    (SELECT run_id FROM retinue.runs WHERE trace_id = $1),
    (SELECT run_id FROM retinue.tasks WHERE task_id = $1));

-- name: last_run
SELECT * FROM retinue.run_states WHERE run_id = (
    SELECT run_id FROM retinue.tasks WHERE parent_id IS NULL ORDER BY n DESC LIMIT 1);

-- name: recent_runs
SELECT * FROM retinue.run_states ORDER BY created_at DESC LIMIT $1;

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

-- name: last_pause
SELECT * FROM retinue.events WHERE task_id = $1 AND event_type = 'run_paused' ORDER BY seq DESC LIMIT 1;

-- name: reviews
-- Of run $1 or of all; with $2, the decided ones too; or just the review $3.
SELECT v.*, t.key AS task_key, t.agent, t.input, r.team
FROM retinue.reviews v JOIN retinue.tasks t USING (task_id) JOIN retinue.runs r ON r.run_id = v.run_id
WHERE ($1::text IS NULL OR v.run_id = $1) AND ($2 OR v.decision IS NULL) AND ($3::text IS NULL OR v.review_id = $3)
ORDER BY v.opened_at, v.review_id LIMIT $4 OFFSET $5;
