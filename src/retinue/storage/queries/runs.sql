-- name: lock
-- The timeout frees the lock if this process freezes while it holds it.
SELECT set_config('idle_in_transaction_session_timeout', '20s', true), retinue.lock_runs(ARRAY[$1::text]);

-- name: lock_admission
-- Held while a run is added, so that `max_open_runs` is exact and two starts of one id take turns.
SELECT pg_advisory_xact_lock(hashtext('retinue.runs'));

-- name: get
SELECT * FROM retinue.run_states WHERE run_id = $1;

-- name: open_count
SELECT count(*) FROM retinue.tasks WHERE parent_id IS NULL AND ended_at IS NULL;

-- name: insert
INSERT INTO retinue.runs (run_id, trace_id, lineage, team, root_id, forked_from, schedule, task_queue)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: set_root
UPDATE retinue.runs SET root_id = $2, task_queue = $3, team = $4 WHERE run_id = $1;

-- name: set_budget
UPDATE retinue.runs SET budget_tokens = coalesce($2, budget_tokens), budget_usd = coalesce($3, budget_usd)
WHERE run_id = $1;

-- name: copy_effects
WITH copied AS (
    INSERT INTO retinue.effects
    SELECT $1, key, root_id, identity, task_key, tool, basis, state, tries, result, format
    FROM retinue.effects WHERE run_id = $2 RETURNING result
)
INSERT INTO retinue.run_snapshots SELECT $1, result FROM copied WHERE result IS NOT NULL ON CONFLICT DO NOTHING;

-- name: add_execution
INSERT INTO retinue.executions (temporal_run_id, run_id, root_id, workflow_id)
SELECT $1, run_id, task_id, $3 FROM retinue.tasks WHERE task_id = $2 ON CONFLICT DO NOTHING;

-- name: execution_of
-- The Temporal execution that first took root $1 up. Any later one with the same workflow id is a reset of it.
SELECT e.temporal_run_id FROM retinue.executions e JOIN retinue.tasks t ON t.run_id = e.run_id AND t.task_id = $1
WHERE e.root_id = $1 AND e.workflow_id = e.run_id ORDER BY e.started_at LIMIT 1;

-- name: root_of_execution
SELECT root_id FROM retinue.executions WHERE temporal_run_id = $1;

-- name: previous_output
SELECT output FROM retinue.run_states
WHERE schedule = $1 AND status = 'succeeded' AND ended_at <= $2 ORDER BY created_at DESC LIMIT 1;

-- name: open
-- Open runs of a task queue, all or those in $2.
SELECT t.run_id, t.task_id AS root_id, t.revision, extract(epoch FROM clock_timestamp() - t.created_at)::float8 AS age
FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id IS NULL AND t.ended_at IS NULL AND r.task_queue = $1 AND ($2::text[] IS NULL OR t.run_id = ANY ($2));
